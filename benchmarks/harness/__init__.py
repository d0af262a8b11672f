"""What every suite shares: a process for each kernel, checks before timing, alternating turns, and tables."""
