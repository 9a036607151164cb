"""A rough least time for a program: its arithmetic at the peak rate, or its unavoidable bytes at
full bandwidth, whichever takes longer.

The work is counted as the program is written, so a compiler that skips some can pass the floor.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from suite.program import Array, Case, Inputs, Program

PRODUCT_SIDE = 2048
FLOAT_TYPES = ("float32", "float64", "bfloat16")
READ_MEGABYTES = (1, 8, 32, 256)
# Weights of more bytes do not stay in the cores' own caches from one step of a loop to the next.
NEAR_CACHE_BYTES = 4 << 20

SIMPLE = (
    "abs add add_any div eq ge gt integer_pow le lt max min mul neg rsqrt select_n sqrt square sub"
)
POLYNOMIAL = "cos erf erf_inv erfc exp expm1 log log1p logistic pow sin tanh"
# Operations for each element of a result. Threefry has 20 rounds of three, and adds its keys.
COSTS = dict.fromkeys(SIMPLE.split(), 1) | dict.fromkeys(POLYNOMIAL.split(), 16)
COSTS |= dict.fromkeys(["random_bits", "threefry2x32"], 72)


def product_probe(dtype: str) -> Case:
    square = Inputs(jnp.dtype(dtype).type).normal(PRODUCT_SIDE, PRODUCT_SIDE)
    return Case(jnp.matmul, (square, square.T.copy()))


def read_probe(megabytes: int) -> Case:
    return Case(jnp.sum, (np.ones(megabytes << 18, np.float32),))


PROBES = {t: Program("", "", partial(product_probe, t), t == "float64") for t in FLOAT_TYPES} | {
    f"{size} MB": Program("", "", partial(read_probe, size), False) for size in READ_MEGABYTES
}


def bytes_of(arrays: list[Array]) -> int:
    return sum(x.size * x.dtype.itemsize for x in arrays)


def operations(equation: JaxprEqn) -> float:
    name, parameters = equation.primitive.name, equation.params
    operands: list[Array] = [v.aval for v in equation.invars]
    result: Array = equation.outvars[0].aval
    match name:
        case "dot_general":
            (summed, _), _ = parameters["dimension_numbers"]
            count = 2 * result.size * math.prod(operands[0].shape[axis] for axis in summed)
        case "conv_general_dilated":
            kernel = operands[1]
            taps = kernel.size / kernel.shape[parameters["dimension_numbers"].rhs_spec[0]]
            count = 2 * result.size * taps / math.prod(parameters["lhs_dilation"])
        case "fft":
            is_real = any(x.dtype.kind == "f" for x in (operands[0], result))
            points = max(operands[0].size, result.size)
            count = (
                (2.5 if is_real else 5) * points * math.log2(math.prod(parameters["fft_lengths"]))
            )
        case "sort":
            count = result.size * math.log2(result.shape[parameters["dimension"]])
        case "triangular_solve":
            count = result.size * operands[0].shape[-1]
        case "cholesky" | "lu" | "qr" | "eigh" | "svd":
            factor = {"cholesky": 1 / 3, "lu": 2 / 3, "qr": 4, "eigh": 9, "svd": 21}[name]
            count = factor * operands[0].size * operands[0].shape[-1]
        case _ if name.startswith(("reduce_", "arg", "cum", "top_k")):
            count = operands[0].size
        case _:
            count = COSTS.get(name, 0) * result.size
    return float(count)


def streamed_bytes(scan: JaxprEqn) -> int:
    """What every step of a scan multiplies by, if it must come from afar each time."""
    body = scan.params["jaxpr"].jaxpr
    products = [equation for equation in body.eqns if equation.primitive.name == "dot_general"]
    factors = {id(operand) for equation in products for operand in equation.invars}
    total = bytes_of([v.aval for v in body.invars[: scan.params["num_consts"]] if id(v) in factors])
    return total if total > NEAR_CACHE_BYTES else 0


@dataclass
class Work:
    # By the type whose peak rate applies.
    flops: Counter[str] = field(default_factory=Counter)
    # The bytes of the arguments and the results, and those that a loop reads again.
    footprint: int = 0
    reread: int = 0

    @staticmethod
    def of(case: Case) -> "Work":
        traced = jax.make_jaxpr(case.function)(*case.arguments)
        work = Work(footprint=bytes_of(traced.in_avals + traced.out_avals))
        work.add(dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))[0], times=1)
        return work

    def add(self, jaxpr: Jaxpr, times: int) -> None:
        """A loop of unknown length counts once."""
        for equation in jaxpr.eqns:
            steps = 1
            if equation.primitive.name == "scan":
                steps = equation.params["length"]
                self.reread += times * (steps - 1) * streamed_bytes(equation)
            if inner := list(jaxprs_in_params(equation.params)):
                for body in inner:
                    self.add(body, times * steps)
            elif equation.invars and (count := operations(equation)):
                operand: Array = equation.invars[-1].aval
                dtype = str(operand.dtype).replace("complex128", "float64")
                is_product = equation.primitive.name in ("dot_general", "conv_general_dilated")
                if dtype != "float64" and not (is_product and dtype == "bfloat16"):
                    dtype = "float32"
                self.flops[dtype] += round(times * count)


@dataclass
class Limits:
    # The best time of any side on each probe.
    seconds: dict[str, float]

    def flop_rate(self, dtype: str) -> float:
        return 2 * PRODUCT_SIDE**3 / self.seconds[dtype]

    def bandwidth(self, footprint: int) -> float:
        sizes = np.array(READ_MEGABYTES) << 20
        rates = sizes / [self.seconds[f"{size} MB"] for size in READ_MEGABYTES]
        return float(np.interp(math.log(footprint), np.log(sizes), rates))

    def floor(self, work: Work) -> float:
        arithmetic = sum(count / self.flop_rate(dtype) for dtype, count in work.flops.items())
        return max(arithmetic, (work.footprint + work.reread) / self.bandwidth(work.footprint))
