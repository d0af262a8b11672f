"""Questions about Core that several passes ask."""
