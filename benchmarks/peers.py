"""A formula's value and all its partials, as each peer does it best."""

import math

import numpy as np


def python_function(equation, functions):
    """The formula's body is valid Python, given these functions."""
    return eval(f"lambda {', '.join(equation.ranges)}: {equation.body}", {**functions, "pi": math.pi})


def jax_module():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def suit_jax_to(is_small):
    """On a CPU, JAX is quicker at small work if it runs it at once, and at large work if it queues it."""
    from jax.extend.backend import clear_backends

    jax = jax_module()
    clear_backends()
    jax.config.update("jax_cpu_enable_async_dispatch", not is_small)
    jax.jit(jax.numpy.sin)(1.0).block_until_ready()
    return jax


def jax_map(equation):
    """Each point is independent, so one reverse sweep with a vector of ones gives every partial."""
    jax = jax_module()
    extras = {"ln": jax.numpy.log, "erf": jax.scipy.special.erf, "sigmoid": jax.nn.sigmoid}
    function = python_function(equation, vars(jax.numpy) | extras)

    def value_and_partials(*columns):
        values, pull_back = jax.vjp(function, *columns)
        return values, pull_back(jax.numpy.ones_like(values))

    return jax.jit(value_and_partials)


def heyoka_function(equation, order=1, compact_mode=False):
    import heyoka

    heyoka.llvm_state.set_diskcache_enabled(False)
    heyoka.llvm_state.clear_memcache()
    variables = list(np.atleast_1d(heyoka.make_vars(*equation.ranges)))

    def lifted(function):
        return lambda *xs: function(*(heyoka.expression(x * 1.0) if np.isscalar(x) else x for x in xs))

    spelled = {"ln": "log", "arcsin": "asin", "arctan2": "atan2", "arctan": "atan", "where": "select"}
    names = ("exp", "sqrt", "sin", "cos", "tan", "tanh", "erf", "sigmoid", "log1p", *spelled)
    functions = {name: lifted(getattr(heyoka, spelled.get(name, name))) for name in names}
    heyoka.expression.__gt__ = lifted(heyoka.gt)
    expression = python_function(equation, functions)(*variables)
    tensors = heyoka.diff_tensors([expression], diff_args=variables, diff_order=order)
    outputs = [expression, *tensors.gradient] if order == 1 else list(tensors.hessian(0).flat)
    return heyoka.cfunc(outputs, variables, batch_size=8, compact_mode=compact_mode)
