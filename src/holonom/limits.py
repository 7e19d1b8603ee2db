"""The largest input that Holonom takes. Each limit lies far above real use, and is checked before the work is done."""

MODEL_BYTES = 64_000_000
DATA_BYTES = 200_000_000  # of a measured table, or a mesh
TOML_VALUES = 5_000_000
TOML_KEY_DEPTH = 100
XML_ELEMENTS = 1_000_000
XML_DEPTH = 25_000
INCLUDE_DEPTH = 20
EXPRESSION_LENGTH = 20_000
EXPRESSION_DEPTH = 100
PARTS = 1_000_000
PARAMETERS = 100_000
NAME_LENGTH = 1_000
NUMBER = 1e45  # and its inverse, for sizes, masses and times: the fifth power of a length must fit a double
STEPS = 1e11
ROWS = 5e8
VALUES_IN_MEMORY = 5e8
VALUES_ON_DISK = 2e10
RUNS = 100_000_000
