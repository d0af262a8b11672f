"""The value of a variable that has not been assigned. Cached code needs it without the rest of `tanjit.ir`."""

import enum


class Marker(enum.Enum):
    UNDEFINED = "undefined"

    def __repr__(self) -> str:
        return self.value


UNDEFINED = Marker.UNDEFINED
