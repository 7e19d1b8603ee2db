"""Where a comment starts in a table of text. A spreadsheet's errors start with # too, and must not pass for one."""

import re

# As #DIV/0!, #NAME?, #N/A with its German and French forms, and the #### of a column that was too narrow for a number.
_CELL_ERROR = r'#(?:[A-ZÀ-Ý¡¿/0_]+[!?]|N/[AD]|NV)(?="?\s*(?:$|[,;|\t]|\s[-+.\d#]))|###+(?="?\s*[,;|\t]\s*"?[-+.\d#])'
_MARK = re.compile(f"({_CELL_ERROR})|#")


def without_comment(line: str) -> str:
    start = next((found.start() for found in _MARK.finditer(line) if not found[1]), None) if "#" in line else None
    return line[:start]
