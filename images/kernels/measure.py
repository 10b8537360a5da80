"""Time each kernel at several sizes, and draw the roofline (Williams et al., 2009).

A kernel's intensity is its operations over the bytes of its inputs and output. Memory bandwidth caps the
kernels of low intensity, and arithmetic the rest. One whose data stays in a cache can beat the slope.
"""

from functools import partial

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from kernels.cases import KERNELS
from runtime import torch_setup
from runtime.job import point, progress
from runtime.timing import seconds_per_call

SAMPLES = 512  # entries of each result that the host compares with the reference

job = torch_setup.start()
budget = job.params["timing_seconds"]
dtype = {"float32": torch.float32, "float64": torch.float64}[job.params["precision"]]
backend = {"fused": SDPBackend.FLASH_ATTENTION, "plain": SDPBackend.MATH}[job.params["attention_kernel"]]

stream = torch.ones(job.params["stream_mebibytes"] * 2**20 // 4)
gigabytes = stream.nbytes / 1e9
bandwidth = gigabytes / seconds_per_call("stream", stream.sum, budget, items=gigabytes)

intensities, rates = [], []
for done, (name, make_case) in enumerate(KERNELS.items(), 1):
    results, references = [], []
    sizes = sorted(job.params[f"{name}_sizes"])
    for size in sizes:
        case = make_case(size, dtype)
        run, giga_operations = partial(case.kernel, *case.inputs), case.operations / 1e9
        with sdpa_kernel(backend):
            span = name if size == sizes[-1] else f"{name}-{size}"
            rates.append(giga_operations / seconds_per_call(span, run, budget, items=giga_operations))
            result = run()
        intensities.append(case.operations / sum(x.nbytes for x in (*case.inputs, result)))
        point("roofline", intensities[-1], rates[-1], name)

        where = torch.randint(result.numel(), (SAMPLES,)).numpy()
        results.append(result.flatten().numpy()[where])
        references.append(case.reference(*(x.double().numpy() for x in case.inputs)).ravel()[where])
    np.save(job.output / f"{name}.npy", np.stack(results))
    np.save(job.output / f"{name}-reference.npy", np.stack(references))
    progress(done, len(KERNELS), name)

# The flat part is the best rate that any kernel reached here, not a figure from a data sheet.
peak = max(rates)
for intensity in sorted({min(intensities), peak / bandwidth, max(intensities)}):
    point("roofline", intensity, min(peak, intensity * bandwidth), "roof")
