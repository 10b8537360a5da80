"""Split a table of ratings in MovieLens 100K's layout: user, item, stars and time, separated by tabs.

The first fifth is held out, which for MovieLens is its standard `u1` split. Four stars or more is a like.
"""

import numpy as np

from runtime.job import read_job
from runtime.splits import write_part

job = read_job()
(table,) = job.datasets[0].iterdir()
rows = np.loadtxt(table, dtype=np.int64)
ids, liked = rows[:, :2], (rows[:, 2] >= 4).astype(np.uint8)
cut = len(rows) // 5

# How active is the user, and how popular the item? Only training rows are counted, for both parts.
counts = np.stack([np.bincount(column[cut:], minlength=column.max() + 1)[column] for column in ids.T], 1)

write_part(job, "train", ids=ids[cut:], counts=counts[cut:], labels=liked[cut:])
write_part(job, "heldout", ids=ids[:cut], counts=counts[:cut])
write_part(job, "labels", labels=liked[:cut])
