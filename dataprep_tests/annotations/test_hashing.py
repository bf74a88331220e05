import numpy as np

from dataprep_assets.annotations.hashing import splitmix64


def test_seeds_give_the_published_outputs_of_splitmix64_from_the_state_0():
    outputs = [int(splitmix64(np.zeros(1), seed)[0]) for seed in range(3)]
    assert outputs == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
