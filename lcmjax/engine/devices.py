"""Chooses the devices, and the sizes of lanes, blocks and class padding that suit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import jax

from lcmjax.errors import check_choice
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax_kernels.chain import UNROLLED

MANY_ROWS = 20_000
_LARGE = 2_000_000
"""The cost of a pass, in rows times features, from which computing outweighs compiling."""
_SHARED = 120_000_000
"""That cost times the classes, from which a step is long enough for the cores to share: about 6 ms."""
_GAPS = 2000
"""The cost of a row, in features, that marks a matrix inverted for each."""


@dataclass(frozen=True)
class Devices:
    """Where and how a search runs. Give it as `device=`.

    Parameters
    ----------
    devices
        "cpu", "gpu" or a list of `jax.Device`. By default all of JAX's, which under `jax.distributed` include those of
        the other processes. Every process must then make the same calls, on the same data, in the same order.
    shard
        What the devices divide among them: "starts", along with any bootstrap draws and replicates, or "rows".
    fused
        Whether the search uses the fused kernel, which needs a Hopper GPU. On a CPU it is slowly interpreted.
    memory
        The bytes to use on each device. By default 80% of what JAX may allocate on a GPU, and no limit on a CPU.
    """

    devices: Sequence[Any] | Literal["cpu", "gpu"] | None = None
    shard: Literal["starts", "rows"] = "starts"
    fused: bool = False
    memory: float | None = None

    def __post_init__(self) -> None:
        check_choice("shard", self.shard, ("starts", "rows"))
        if not isinstance(self.fused, bool):
            raise ValueError(f"fused must be True or False, not {self.fused!r}.")
        if self.memory is not None and not (isinstance(self.memory, Real) and self.memory >= 1e4):
            raise ValueError(f"memory must be a number of bytes from 10,000 up, such as 8e9, not {self.memory!r}.")
        if not (isinstance(self.devices, str | None) and self.devices in (None, "cpu", "gpu")):
            given = tuple(self.devices) if isinstance(self.devices, Sequence) else ()
            kinds = {device.platform if isinstance(device, jax.Device) else None for device in given}
            if len(kinds) != 1 or None in kinds or len(set(given)) < len(given):
                raise ValueError(
                    f"devices must be 'cpu', 'gpu' or a list of distinct jax.Device of one kind, not {self.devices!r}."
                )
            object.__setattr__(self, "devices", given)

    def find(self) -> Sequence[Any]:
        if not isinstance(self.devices, str | None):
            return self.devices
        return jax.devices(find_device(self.devices).platform)


def find_device(device: Any) -> Any:
    """This process's JAX device for anything that `device=` accepts. `None` is JAX's default, a GPU if it has one."""
    if isinstance(device, jax.Device):
        return device
    if isinstance(device, Devices):
        if local := [own for own in device.find() if own.process_index == jax.process_index()]:
            return local[0]
        raise ValueError("None of the devices belongs to this process. Include one of jax.local_devices().")
    if device is None:
        chosen = jax.config.jax_default_device
        return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu', 'gpu', a jax.Device or lj.Devices(...), not {device!r}.")
    try:
        return jax.local_devices(backend=device)[0]
    except RuntimeError as error:
        raise ValueError(
            f"device={device!r}, but JAX finds none. For an NVIDIA GPU, install its CUDA build "
            "(pip install 'jax[cuda13]'); otherwise leave device unset."
        ) from error


def needs_fleet(device: Any) -> bool:
    """Whether `device=` asks for anything but the cores of one CPU."""
    return isinstance(device, Devices) or find_device(device).platform != "cpu"


class Layout(NamedTuple):
    """The shape of the work. It depends on the data and the kind of device, never on the number of cores."""

    block: int
    lanes: int
    finishing_lanes: int
    pad_classes: bool
    steps_per_call: int = 16
    """Of a fleet."""
    largest_block: int = 0
    """How far a search may double its blocks, memory allowing."""
    polishing_lanes: int = 0
    """For the float64 finish, if it has fewer than the finalists."""
    is_crowded: bool = False
    shares: tuple[bool, bool] = (False, False)
    """Whether the cores share each pass in stripes: in the search, and in the float64 finish."""
    shared_cost: int = 0
    """The cost of such a pass."""

    @classmethod
    def choose(cls, platform: str, rows: int, features: int, block: int | None = None) -> Layout:
        """`block` is the size that the rows are already packed for, if any."""
        if block:
            return cls.choose(platform, rows, features)._replace(block=block)
        cost = _cost(rows, features)
        if platform != "cpu":
            # Few rows need many lanes to fill a GPU. Many fill it anyway, and an idle lane costs as much as a busy one.
            size = max(128, power_of_two(rows))
            lanes = min(4096, max(64, 2**24 // size))
            return cls(min(8192, size), lanes, lanes // 4, True, max(2, min(24, 4 * 10**8 // cost)), 2**16)
        if cost >= _LARGE:
            # Many gaps have large temporaries, which should stay in the cache.
            block, lanes = (608, 4) if features < _GAPS else (256, 2)
            # Fewer lanes for the finalists take a second compilation, which only many rows repay.
            return cls(block, lanes, 1 if rows > MANY_ROWS else lanes, False, max(1, min(4, 10**7 // cost)))
        return cls(320, 8, 8, True)

    def lanes_for(self, finishing: bool, precise: bool) -> int:
        return (precise and self.polishing_lanes) or (self.finishing_lanes if finishing else self.lanes)

    @property
    def derivative_block(self) -> int:
        """Rows in a call that takes derivatives. It repeats the work on the parameters, so it takes more of them."""
        return self.block * (1 if self.block > 1000 or self.lanes > 8 else 2 if self.pad_classes else 4)

    def widths(self, classes: Sequence[int], pad: bool) -> dict[int, int]:
        """For each number of classes, the number it is padded to, so that few programs serve them all."""
        if not (pad and self.pad_classes):
            return {k: k for k in classes}
        widths, width = {}, 0
        for k in sorted(classes, reverse=True):
            if not width or (width > 8 and k <= width // 2):
                width = max(4, k + k % 2)
            widths[k] = width
        return widths


def arrange(
    specs: Sequence[Spec], samples: Sequence[Sample], platform: str, starts: int | None = None
) -> tuple[Layout, dict[int, int]]:
    """The layout for one model at some numbers of classes, and the width that each number is padded to.

    `starts` is how many each dataset has at one time, in a search on the cores of one CPU.
    """
    spec, sample = specs[0], max(samples, key=lambda sample: sample.block or 0)  # That packing cuts no group of any.
    rows, features = len(sample.weights), spec.cost(spec.features(sample.rows, slice(1)))
    layout = Layout.choose(platform, rows, features, sample.block)
    if platform == "cpu" and spec.structure.slots > UNROLLED and not layout.pad_classes:
        # The loop over waves keeps the temporaries of every wave. Some of the many transitions are near 0, toward
        # which the best start creeps for a long time on its own.
        layout = layout._replace(block=256, lanes=4, finishing_lanes=1 if rows > MANY_ROWS else 4, polishing_lanes=1)
    elif starts is not None and layout.pad_classes:
        layout = _for_crowd(layout, samples, starts)
    elif starts is not None and spec.is_single and rows > MANY_ROWS and features < _GAPS:
        layout = _for_products(layout, features, starts)
    if starts == 0 and spec.has_evidence:  # A later step, with its one start.
        layout = layout._replace(polishing_lanes=1)
    # Several datasets keep the cores busy without sharing a step.
    if starts is not None and len(samples) == 1:
        layout = _for_stripes(layout, spec, rows, features, max(spec.classes for spec in specs))
    # The many searches of a crowd repay a program without spare classes.
    pad = spec.can_pad and not (layout.is_crowded and len(specs) == 1)
    return layout, layout.widths([spec.classes for spec in specs], pad)


def _for_products(layout: Layout, features: int, starts: int) -> Layout:
    """For steps that are mostly the two products."""
    if features >= 200:  # Both products read the block, which should stay in the cache between them.
        return layout._replace(block=192)
    # Few starts would leave wider lanes idle while the last of them end.
    return layout._replace(block=2 * layout.block, lanes=2) if starts <= 48 and features < 64 else layout


def _for_stripes(layout: Layout, spec: Spec, rows: int, features: int, classes: int) -> Layout:
    cost = _cost(rows, features)
    if cost * classes < _SHARED:
        # A step in float64 takes three times as long, and on many rows the finish has its own program anyway.
        return layout._replace(shares=(False, rows > MANY_ROWS and 3 * cost * classes >= _SHARED), shared_cost=cost)
    if spec.is_single and features < _GAPS:  # No lane idles there, so the products can be wide.
        layout = layout._replace(block=min(608, layout.block), lanes=8)
    return layout._replace(shares=(True, True), shared_cost=cost)


def _for_crowd(layout: Layout, samples: Sequence[Sample], starts: int) -> Layout:
    """For many small datasets, such as bootstrap draws or replicates."""
    rows = max(len(sample.weights) for sample in samples)
    if len(samples) == 1 or rows > 5000:
        return layout
    even = 64 * -(-rows // (64 * -(-rows // 640)))  # A multiple of 64, up to 640, that leaves little filler.
    block, lanes = max(sample.block or 0 for sample in samples) or even, 1 if starts <= 1 else 4 if starts <= 32 else 8
    return layout._replace(block=block, lanes=lanes, finishing_lanes=lanes, is_crowded=True)


def _cost(rows: int, features: int) -> int:
    """A softmax costs about as much as 40 features."""
    return rows * (features + 40)


def power_of_two(count: int) -> int:
    """The first that is at least `count`."""
    return 2 ** max(0, count - 1).bit_length()
