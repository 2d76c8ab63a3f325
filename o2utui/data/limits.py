"""The stated limits. docs/data.md lists them."""

MIN_SAMPLES = 4
MAX_PIXELS = 250_000_000
MAX_CLASSES = 50_000
MAX_TABLE_BYTES = 2 * 1024**3  # of a text table or a workbook
MAX_TABLE_ROWS = 20_000_000
