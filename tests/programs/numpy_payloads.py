"""Arrays, records and counters, as Python's nvtx sends them."""

import numpy as np
import nvtx

nvtx.mark("array", payload=np.array([1, 2, 3], dtype=np.int32))
nvtx.mark("list", payload=[0.5, 1.5])
nvtx.mark("record", payload=np.array((7, 0.5), dtype=[("step", "i2"), ("loss", "f8")]))

domain = nvtx.get_domain("app")
domain.get_counter("queue", int).sample(4)
domain.get_counter("gpu", np.dtype([("fan", "i4"), ("heat", "f8")])).sample((7, 61.5))
domain.get_counter("loss", float).batch_submit([0.5, 0.25], [domain.get_timestamp() for _ in range(2)])
