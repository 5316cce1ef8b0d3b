"""Writes the Parquet files in this folder with pandas and pyarrow. Run it here."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 58, 500000)
TYPES = {
    "list": pa.array([[1], None, []]),
    "struct": pa.array([{"a": 1, "b": 2}, None, None]),
    "bool": pa.array([True, None, False]),
    "int8": pa.array([-128, None, 7], pa.int8()),
    "uint32": pa.array([2**32 - 1, None, 7], pa.uint32()),
    "int64": pa.array([-(2**63), None, 2**53 + 1], pa.int64()),
    "uint64": pa.array([2**64 - 1, None, 7], pa.uint64()),
    "float16": pa.array(np.array([-1.5, np.nan, 7], np.float16)),
    "float32": pa.array([0.1, None, 2.0**24], pa.float32()),
    "double": pa.array([-7.0, float("nan"), 1e17]),
    "money": pa.array([Decimal("-0.05"), None, Decimal("7.00")], pa.decimal128(9, 2)),
    "id": pa.array([Decimal(10**37 + 1), None, Decimal(-7)], pa.decimal128(38, 0)),
    "long": pa.array([Decimal("0.123456789012345678901234567891"), None, Decimal(-1)], pa.decimal256(50, 30)),
    "text": pa.array(["007", None, "inf"]),
    "category": pa.array(["1.5", None, "é"]).dictionary_encode(),
    "null": pa.nulls(3),
    "uuid": pa.array([uuid.UUID(int=0xABC << 100 | 1).bytes, None, bytes(16)], pa.uuid()),
    "date": pa.array([MOMENT.date(), None, datetime.date(2024, 2, 29)]),
    "utc": pa.array([MOMENT, None, datetime.datetime(2024, 2, 29)], pa.timestamp("ms", "UTC")),
    "nanos": pa.array([1, None, -1000], pa.timestamp("ns")),
    "time": pa.array([MOMENT.time(), None, None]),
    "bytes": pa.array([b"\xff", None, b""]),
}
pq.write_table(pa.table(TYPES), "types.parquet", store_schema=False, write_statistics=False)

pd.DataFrame({"x": [0.5]}, index=pd.Index(["a"], name="customer")).to_parquet("index.parquet")
pd.DataFrame({"x": [0.5, 1.5, 9.0]}, index=pd.RangeIndex(1001, 1006, 2, name="customer")).to_parquet("range.parquet")

# In every column, row r holds 3r, or null if r ends in 7 or lies from 130 to 169.
NUMBERS = [None if row % 10 == 7 or 130 <= row < 170 else 3 * row for row in range(300)]
STRINGS = [None if number is None else str(number) for number in NUMBERS]
ENCODED = {
    "dictionary": pa.array(NUMBERS, pa.float64()),
    "BYTE_STREAM_SPLIT": pa.array(NUMBERS, pa.float32()),
    "DELTA_BINARY_PACKED": pa.array(NUMBERS),
    "DELTA_LENGTH_BYTE_ARRAY": pa.array(STRINGS),
    "DELTA_BYTE_ARRAY": pa.array(STRINGS),
}
for version, compression in [("1.0", "none"), ("2.0", "snappy")]:
    pq.write_table(
        pa.table(ENCODED),
        f"pages-v{version[0]}.parquet",
        row_group_size=120,
        data_page_version=version,
        compression=compression,
        max_rows_per_page=25,
        write_batch_size=25,
        dictionary_pagesize_limit=256,
        use_dictionary=["dictionary"],
        column_encoding={name: name for name in ENCODED if name.isupper()},
        write_page_checksum=version == "2.0",
        write_statistics=False,
        store_schema=False,
    )
