"""The sizes past which data input refuses, or stops holding rows. The manual lists them."""

MAX_LEVELS = 10_000
# Contrasts other than treatment coding need a square matrix.
MAX_CONTRAST_LEVELS = 1_000
MAX_COLUMNS = 20_000
# A level's summary grows with the square of the columns that vary by its factor.
MAX_GROUP_COLUMNS = 100
MAX_INTERACTION_ORDER = 10
MAX_DEGREE = 20
MAX_KNOTS = 200
MAX_NESTING = 200
# A single file is held in memory if its rows times its used columns come to no more than this.
SMALL_FILE_VALUES = 2_000_000
# For a model that needs its rows, any files or stream are held up to this many.
HELD_VALUES = 50_000_000
# X is built or copied this many numbers at a time when its rows are not being kept.
SLICE_NUMBERS = 4_000_000
# The complete rows of a larger memory map are not copied into memory.
MAPPED_COPY_BYTES = 100_000_000
# An X with many more columns than its table, most of them indicators, is kept up to this size.
EXPANDED_BYTES = 500_000_000
