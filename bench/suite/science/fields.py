"""Stencils, spectral solvers and particles."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from suite.program import FLOAT64, Array, Case, Inputs, Tree, program


@program("science", "stencils", small=dict(size=50, steps=100), large=dict(size=900, steps=100))
def heat(size: int, steps: int) -> Case:
    """With slices, and fixed edges."""

    def step(_: Array, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return Case(lambda u: lax.fori_loop(0, steps, step, u), (Inputs().uniform(size, size + 7),))


@program(
    "science",
    "stencils",
    small=dict(size=14, steps=40),
    large=dict(size=90, steps=30),
    float64=True,
)
def wave_3d(size: int, steps: int) -> Case:
    """With rolls, and so periodic, through a varying medium."""

    def propagate(start: Array, speed: Array) -> Tree:
        def step(state: Tree, _: None) -> Tree:
            before, u = state
            around = sum(jnp.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
            return (u, 2 * u - before + speed**2 * (around - 6 * u)), u[1, 2, 3]

        (_, u), recording = lax.scan(step, (start, start), length=steps)
        return u, recording

    draw = Inputs(np.float64)
    arguments = draw.normal(size, size, size), draw.uniform(size, size, size, low=0.2, high=0.5)
    return Case(propagate, arguments, FLOAT64)


@program("science", "stencils", small=dict(size=30, steps=30), large=dict(size=250, steps=40))
def lattice_boltzmann(size: int, steps: int) -> Case:
    """A flow around obstacles, with nine velocities to a cell."""
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    velocities = np.array(shifts, np.float32)
    weights = np.outer([1, 4, 1], [1, 4, 1]).ravel().astype(np.float32) / 36

    def flow(f: Array, is_solid: Array) -> Array:
        def step(_: Array, f: Array) -> Array:
            density = f.sum(-1, keepdims=True)
            u = f @ velocities / density
            along = u @ velocities.T
            squared = jnp.sum(u * u, -1, keepdims=True)
            settled = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * squared)
            f = jnp.where(is_solid[..., None], f[..., ::-1], f + 1.2 * (settled - f))
            return jnp.stack([jnp.roll(f[..., i], s, (0, 1)) for i, s in enumerate(shifts)], -1)

        return lax.fori_loop(0, steps, step, f)

    draw = Inputs()
    f = weights * draw.uniform(2 * size, size, 9, low=0.9, high=1.1)
    return Case(flow, (f, draw.uniform(2 * size, size) < 0.05))


@program("science", "FFT solvers", small=dict(size=32, steps=20), large=dict(size=320, steps=20))
def vorticity(size: int, steps: int) -> Case:
    """The Navier-Stokes equations on a torus."""

    def solve(start: Array) -> Array:
        kx = jnp.fft.fftfreq(size, 1 / size)[:, None]
        ky = jnp.fft.rfftfreq(size, 1 / size)
        k2 = kx**2 + ky**2
        is_kept = (jnp.abs(kx) < size / 3) & (ky < size / 3)

        def step(_: Array, w: Array) -> Array:
            stream = w / k2.at[0, 0].set(1)
            u, v = jnp.fft.irfft2(1j * ky * stream), jnp.fft.irfft2(-1j * kx * stream)
            carried = u * jnp.fft.irfft2(1j * kx * w) + v * jnp.fft.irfft2(1j * ky * w)
            return (w - 0.02 * is_kept * jnp.fft.rfft2(carried)) / (1 + 2e-5 * k2)

        return jnp.fft.irfft2(lax.fori_loop(0, steps, step, jnp.fft.rfft2(start) * is_kept))

    return Case(solve, (Inputs().normal(size, size),))


@program(
    "science",
    "FFT solvers",
    small=dict(waves=1, points=256, steps=100),
    large=dict(waves=20, points=3000, steps=60),
    float64=True,
)
def split_step(waves: int, points: int, steps: int) -> Case:
    """The nonlinear Schrödinger equation."""

    def solve(heights: Array) -> Tree:
        x = jnp.linspace(-20, 20, points, endpoint=False)
        drift = jnp.exp(-0.005j * (2 * jnp.pi * jnp.fft.fftfreq(points, 40 / points)) ** 2)

        def step(psi: Array, _: None) -> Tree:
            psi = jnp.fft.ifft(drift * jnp.fft.fft(psi * jnp.exp(0.01j * jnp.abs(psi) ** 2)))
            return psi, jnp.abs(psi).max(-1)

        psi, peaks = lax.scan(step, heights[:, None] / jnp.cosh(x) + 0j, length=steps)
        return psi.real, psi.imag, peaks

    return Case(solve, (Inputs(np.float64).uniform(waves, low=1, high=2),), FLOAT64)


@program("science", "particles", small=dict(bodies=50, steps=50), large=dict(bodies=1500, steps=8))
def gravity(bodies: int, steps: int) -> Case:
    def simulate(positions: Array, velocities: Array, masses: Array) -> Tree:
        def step(state: Tree, _: None) -> Tree:
            x, v = state
            offsets = x[None, :, :] - x[:, None, :]
            strength = masses * (jnp.sum(offsets**2, axis=-1) + 0.05) ** -1.5
            v = v + 0.01 * jnp.sum(strength[..., None] * offsets, axis=1)
            return (x + 0.01 * v, v), None

        return lax.scan(step, (positions, velocities), length=steps)[0]

    draw = Inputs()
    state = draw.normal(bodies, 3), draw.normal(bodies, 3, scale=0.1)
    return Case(simulate, (*state, draw.uniform(bodies, high=2 / bodies)))


@program(
    "science",
    "particles",
    small=dict(side=3, steps=40),
    large=dict(side=9, steps=10),
    float64=True,
)
def lennard_jones(side: int, steps: int) -> Case:
    """Atoms in a periodic box, whose forces are the gradient of their energy."""
    box = 1.15 * side

    def energy(x: Array) -> Array:
        offsets = x[:, None] - x
        offsets -= box * jnp.round(offsets / box)
        is_self = jnp.eye(len(x), dtype=bool)
        r2 = jnp.where(is_self, 1.0, (offsets**2).sum(-1))
        return 2 * jnp.sum(jnp.where(~is_self & (r2 < 6.25), r2**-6 - r2**-3, 0.0))

    def step(state: Tree, _: None) -> Tree:
        x, v = state
        potential, gradient = jax.value_and_grad(energy)(x)
        v = v - 0.002 * gradient
        return (jnp.mod(x + 0.002 * v, box), v), potential

    draw = Inputs(np.float64)
    lattice = 1.15 * (np.indices((side,) * 3).reshape(3, -1).T + 0.5)
    state = lattice + draw.normal(side**3, 3, scale=0.03), draw.normal(side**3, 3)
    return Case(lambda *state: lax.scan(step, state, length=steps), state, FLOAT64)
