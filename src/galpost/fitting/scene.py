"""A stamp's likelihood, with everything but the target folded into its noise.

Four things stand between white noise and a real image, and each enters as Gaussian terms that are
marginalised exactly: ripples in the sky, errors of the neighbours' fits and of the target's centre, errors of
the PSF, and the galaxy's own departures from a smooth profile. Residuals measure the first and the last.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..field.sky import block_sums
from ..render.profiles import Psf
from . import patterns
from .canvas import canvas_for
from .detection import Stamp
from .model import FLUX, NEIGHBOURS, SKY, draw_derivatives, draw_light
from .optimiser import Likelihood, Priors
from .patterns import PsfError

_RIPPLES = np.geomspace(0.003, 0.7, 24)  # those tried: from unmeasurable to a bright star's halo
_ABSORBED_RIPPLE = 1.7  # the fit takes up the very ripples that matter most, and leaves residuals too calm
_MISMATCHES = np.geomspace(0.001, 1.0, 25).astype(np.float32)  # those tried
_REACH_IN_BLOCKS, _REACH_IN_RADII = 1.5, 0.35  # a feature is wider than the PSF, and grows outwards
_USUAL_MISMATCH = 0.02  # even a smooth real galaxy is this far from any profile
_MISMATCH_DOUBT = 0.5  # in chi-square: fits within this of the best cannot be told apart
_NEIGHBOUR_MISMATCH = 0.06  # a neighbour gets only one profile, so it fits worse than the target
_STRAY_SIGNIFICANCE, _STRAY_REACH = 2.5, 2.0  # noise seldom reaches the first; a source spans two blocks


class Roughness(NamedTuple):
    """How far an image departs from the model plus white noise.

    Attributes:
        ripple: Amplitude of the sky's longest wave across the stamp, in a pixel's noise.
        mismatch: Scatter of the galaxy about its model, as a fraction of the light in a PSF-sized block.
    """

    ripple: float = 0.05
    mismatch: float = _USUAL_MISMATCH

    @property
    def is_lumpy(self) -> bool:
        """Whether the galaxy has shown more mismatch than it is credited with for lack of evidence."""
        return self.mismatch > 1.01 * _USUAL_MISMATCH


class Surroundings:
    """Builds likelihoods for a stamp, each informed by the fit before it."""

    def __init__(self, stamp: Stamp, psf: Psf) -> None:
        self.stamp = stamp
        self.canvas = canvas_for([stamp.target, *stamp.neighbours], psf, stamp.fwhm, stamp.data.shape)
        self.neighbour_light = np.zeros(stamp.data.size, np.float32)
        self._foreign_variance = np.zeros(stamp.data.size, np.float32)
        self._centre: list[int] = []
        self._centre_widths = np.zeros(0)
        self._block = max(round(stamp.fwhm), 3)
        # The mismatch is coherent over this many pixels each way, so it does not average out as noise does.
        rows, columns = np.ogrid[: stamp.data.shape[0], : stamp.data.shape[1]]
        radii = np.hypot(columns - stamp.target.x, rows - stamp.target.y).ravel()
        self._reach = (_REACH_IN_BLOCKS * self._block + _REACH_IN_RADII * radii).astype(np.float32)
        self._ripples = patterns.ripples(*stamp.data.shape)
        self._linear = np.zeros((0, stamp.data.size), np.float32)
        self.weigh(Roughness(), np.maximum(stamp.data.ravel() - 3, 0))

    @cached_property
    def _arms(self) -> np.ndarray:
        return patterns.arms(self.stamp)

    def weigh(self, roughness: Roughness, light: np.ndarray, evenly: bool = False) -> None:
        """Set `likelihood` for a target that has about this image.

        The mismatch lowers the weight of bright pixels, or `evenly` that of all pixels, by as much in sum.
        """
        self.roughness = roughness
        noise = self.stamp.sigma.ravel() ** 2 + self._foreign_variance
        variance = noise + (np.float32(roughness.mismatch) * self._reach * light) ** 2
        if evenly:
            power = light**2 * ~self.stamp.mask.ravel()
            variance = noise * ((power / noise).sum() / (power / variance).sum())
        weights = ~self.stamp.mask.ravel() / np.sqrt(variance)
        terms = [np.float32(roughness.ripple) * self._ripples, self._linear]
        if roughness.is_lumpy and not evenly:
            terms.append(np.float32(roughness.mismatch) * light * self._arms)
        self._terms = np.vstack(terms)
        weighted = self._terms * weights
        products = (weighted @ weighted.T).astype(float)
        products += np.diag(1 + 1e-5 * products.diagonal())
        self._whitener = np.linalg.inv(np.linalg.cholesky(products)).astype(np.float32)
        data = self.stamp.data.ravel() - self.neighbour_light
        self.likelihood = Likelihood(self.canvas, data, weights, self._whitener @ weighted)

    def noticeable_mismatch(self, light: np.ndarray) -> float:
        """Return the mismatch that would double the variance of a target's brightest pixel."""
        return 1 / max(float((self._reach * light / self.stamp.sigma.ravel()).max()), 1e-3)

    def is_weighed_for(self, roughness: Roughness, light: np.ndarray) -> bool:
        """Say whether `weigh` would change the likelihood too little to matter."""
        floors = (3 / math.sqrt(light.size), 2 * self.noticeable_mismatch(light))
        pairs = zip(roughness, self.roughness, floors, strict=True)
        return roughness.is_lumpy == self.roughness.is_lumpy and all(
            0.55 < math.hypot(new, floor) / math.hypot(old, floor) < 1.6 for new, old, floor in pairs
        )

    def settle(self, values: np.ndarray, prior: Priors, centre: list[int], psf_error: PsfError) -> np.ndarray:
        """Make linear terms of a joint fit's neighbours and `centre` slots. Return the target's values."""
        target = np.append(values[:NEIGHBOURS], values[SKY])
        held = np.array([*centre, *range(NEIGHBOURS, len(values) - 1)], int)
        self._centre, self._centre_widths = centre, prior.stride[centre] / 2
        rows = draw_derivatives(self.canvas, values, np.append(FLUX, held))
        light = rows[0]
        self.neighbour_light = rows[-1] - light - np.float32(values[SKY])
        self._foreign_variance = self._foreign_noise(light, rows[-1]) ** 2
        shifts = rows[1:-1] * (prior.stride[held, None] / 2).astype(np.float32)
        blurs = patterns.blurs(light.reshape(self.stamp.data.shape), self.stamp.fwhm, psf_error)
        self._linear = np.vstack([shifts, blurs])
        self.weigh(Roughness(), light)
        return target

    def _foreign_noise(self, light: np.ndarray, model: np.ndarray) -> np.ndarray:
        """Return noise for other sources' light: a share of what was fitted, and all that was not."""
        stamp = self.stamp
        residual = (stamp.data - model.reshape(stamp.data.shape)) * ~stamp.mask
        smooth = np.abs(ndimage.uniform_filter(residual, side := self._block | 1)).ravel()
        stray = np.maximum(smooth - np.float32(_STRAY_SIGNIFICANCE / side) * stamp.sigma.ravel(), 0)
        # Residuals fainter than the target are its own mismatch.
        stray *= stray + np.abs(self.neighbour_light) > light
        return self._block * (_NEIGHBOUR_MISMATCH * np.abs(self.neighbour_light) + _STRAY_REACH * stray)

    def significance(self, values: np.ndarray) -> float:
        """Return the signal-to-noise ratio of a target's model, less what the nuisance terms can mimic."""
        light = draw_light(self.canvas, values) * self.likelihood.weights
        mimicked = self.likelihood.templates @ light
        return math.sqrt(max(light @ light - mimicked @ mimicked, 0))

    def crowding(self, light: np.ndarray) -> float:
        """Return the neighbours' share of the light under a target's flat image."""
        return float(light @ self.neighbour_light / (light @ (light + self.neighbour_light)))

    def review(self, values: np.ndarray) -> tuple[Roughness, np.ndarray, np.ndarray]:
        """Return the roughness that a fit's residuals show, its flat image, and a change that centres it."""
        light, likelihood = draw_light(self.canvas, values), self.likelihood
        residual = likelihood.data - light - np.float32(values[SKY])
        amounts = self._whitener.T @ (likelihood.templates @ (residual * likelihood.weights))
        count, shift = len(self._ripples), np.zeros(len(values))
        shift[self._centre] = amounts[count : count + len(self._centre)] * self._centre_widths
        end = count + len(self._linear)
        ripples, linear, arms = (amounts[part] @ self._terms[part] for part in np.s_[:count, count:end, end:])
        mismatch = self._mismatch(light, residual - linear - ripples)
        return Roughness(self._ripple(residual - linear - arms), mismatch), light, shift

    def _ripple(self, residual: np.ndarray) -> float:
        precision = self.likelihood.weights**2
        information = self._ripples**2 @ precision
        scores = (self._ripples @ (precision * residual)) ** 2 / (information + 1e-20)
        variance = 1 + _RIPPLES[:, None] ** 2 * information
        unusual = np.log(_RIPPLES / Roughness().ripple) / 1.2  # fields differ by about a factor of three
        cost = (scores / variance + np.log(variance)).sum(1) + unusual**2
        return _ABSORBED_RIPPLE * float(_RIPPLES[np.argmin(cost)])

    def _mismatch(self, light: np.ndarray, residual: np.ndarray) -> float:
        stamp, shape = self.stamp, self.stamp.data.shape
        usable = ~stamp.mask.ravel()
        signal, error, noise = (
            block_sums((plane * usable).reshape(shape), self._block)
            for plane in (light, residual, stamp.sigma.ravel() ** 2 + self._foreign_variance)
        )
        lit = signal**2 > 9 * noise
        variance = 1 + _MISMATCHES[:, None] ** 2 * (signal[lit] ** 2 / noise[lit])
        # Student's distribution, so that one unmasked source does not condemn the whole fit.
        cost = (9 * np.log1p(error[lit] ** 2 / noise[lit] / (8 * variance)) + np.log(variance)).sum(1)
        allowed = _MISMATCHES[cost <= cost.min() + _MISMATCH_DOUBT]
        return float(min(max(_USUAL_MISMATCH, allowed[0]), allowed[-1]))
