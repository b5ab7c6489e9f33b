"""Bad pixels, and the masks that users put over neighbours."""

import numpy as np

from .draws import Dice


def damage(
    dice: Dice, image: np.ndarray, mask: np.ndarray, x: float, y: float, crowded: np.ndarray, noise: float
) -> None:
    """Give one band's planes one kind of defect, in place.

    Args:
        dice: The source of randomness.
        image: Gets any cosmic rays.
        mask: Gets every other defect.
        x: The target's column; defects fall near it more often than by chance, since there they matter.
        y: The target's row.
        crowded: Where neighbours outshine both the noise and the target.
        noise: The sky's noise.
    """
    reach = dice.log_uniform(3, max(image.shape) / 2)
    column = min(max(round(dice.gauss(x, reach)), 0), image.shape[1] - 1)
    row = min(max(round(dice.gauss(y, reach)), 0), image.shape[0] - 1)
    match dice.choice(("line", "patch", "core", "scattered", "neighbours", "neighbours", "cosmic ray")):
        case "line" if dice.chance(0.5):
            mask[:, column : column + dice.randint(1, 4)] = True
        case "line":
            mask[row : row + dice.randint(1, 4)] = True
        case "patch":
            _mask_circle(mask, column, row, dice.log_uniform(1, 1 + reach))
        case "core":
            _mask_circle(mask, x, y, dice.uniform(0.7, 4))
        case "scattered":
            count = round(mask.size * dice.log_uniform(0.0005, 0.1))
            mask.reshape(-1)[dice.arrays.integers(mask.size, size=count)] = True
        case "neighbours":
            mask |= crowded
        case _:
            image[row : row + dice.randint(1, 3), column : column + dice.randint(1, 3)] += (
                dice.log_uniform(5, 300) * noise
            )


def _mask_circle(mask: np.ndarray, x: float, y: float, radius: float) -> None:
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    mask |= (columns - x) ** 2 < radius**2 - (rows - y) ** 2
