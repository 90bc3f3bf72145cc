"""What a user can say about how a file is written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """None leaves each to the file.

    Attributes:
        encoding: of a text file; UTF-8 by default.
        delimiter: the character between a text file's cells.
        decimal: the decimal mark, "." or ",".
        sheet: the name of a workbook's sheet.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None:
            single = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
            if not single or delimiter in '"\r\n\0':
                raise ValueError(f'delimiter must be one character such as ";", not {delimiter!r}.')
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if not isinstance(self.sheet, str | None):
            raise ValueError(f"sheet must be a sheet's name, not {self.sheet!r}.")


NO_OPTIONS = FileOptions()
