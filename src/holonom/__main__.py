"""python -m holonom"""

from holonom.cli import command

command()
