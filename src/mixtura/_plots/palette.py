"""A group's colour and name, which depend on its number alone."""

import colorsys

import numpy as np

from mixtura._arrays import Floats
from mixtura._model.mixture import Mixture

# Seven from the schemes of Okabe and Ito and of Tol. Each later one is the colour farthest from
# those before it and from the grey of noise, under all three kinds of colour blindness.
_COLOURS = (
    *("#0072b2", "#e69f00", "#882255", "#009e73", "#56b4e9", "#d55e00", "#332288"),
    *("#00eeaa", "#553300", "#8877ee", "#885522", "#bbccff", "#6633aa", "#aa4488"),
    *("#bbcc66", "#bb77bb", "#77ccbb", "#660066", "#77bb66", "#447755"),
)
_GOLDEN_TURN = 0.381966

NOISE_COLOUR = "#a0a0a0"
INK = "#1f2933"
MUTED = "#5f6b76"
FAINT = "#d5dade"


def colour(k: int) -> str:
    if k < len(_COLOURS):
        return _COLOURS[k]
    channels = colorsys.hls_to_rgb(k * _GOLDEN_TURN % 1, (0.3, 0.45, 0.62)[k % 3], 0.6)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def state_colours(mixture: Mixture) -> Floats:
    """(states, 3): RGB for each state of z. Noise is last, so z = −1 finds it too."""
    codes = [*map(colour, range(mixture.n_components)), *[NOISE_COLOUR] * bool(mixture.noise)]
    return np.array([list(bytes.fromhex(code[1:])) for code in codes]) / 255


def blend(mixture: Mixture, responsibilities: Floats) -> Floats:
    """(n, 3): Σ_k γ_k × the colour of k."""
    return np.clip(responsibilities @ state_colours(mixture), 0, 1)


def group_name(mixture: Mixture, k: int) -> str:
    """'2', or '2 (virginica)'."""
    known = mixture.classes[k] if mixture.classes else None
    return str(k) if known is None else f"{k} ({known})"


def column_titles(mixture: Mixture) -> tuple[str, ...]:
    return mixture.columns or tuple(f"column {j}" for j in range(mixture.n_columns))
