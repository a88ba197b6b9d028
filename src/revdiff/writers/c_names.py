"""The names that exported C cannot use."""

from __future__ import annotations

import re

_OURS = "grad hess value revdiff_mod revdiff_pow"
_KEYWORDS = """
alignas alignof asm auto bool break case char const constexpr continue default do double else enum extern
false float for goto if inline int long nullptr register restrict return short signed sizeof static
static_assert struct switch thread_local true typedef typeof typeof_unqual union unsigned void volatile
while
"""
# With what GNU, BSD and C23 add to the header, for it may not be compiled as strict C99.
_MATH_FUNCTIONS = """
acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi cbrt ceil copysign cos cosh cospi drem
erf erfc exp exp10 exp2 expm1 fabs fadd fdim fdiv finite floor fma fmax fmin fmod fmul frexp fsqrt fsub
gamma hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround
modf nan nearbyint nextafter nextdown nexttoward nextup pow pow10 pown powr remainder remquo rint rootn
round roundeven rsqrt scalb scalbln scalbn significand sin sincos sinh sinpi sqrt tan tanh tanpi tgamma
trunc y0 y1 yn
"""
_MATH_OTHERS = """
INFINITY NAN MAXFLOAT double_t float_t fpclassify isfinite isgreater isgreaterequal isless islessequal
islessgreater isnormal isunordered issignaling issubnormal iszero math_errhandling signbit signgam linux
unix
"""
_MACROS = re.compile(r"_[_A-Z]|(FP|HUGE|MATH)_|M_(E|PI|LN|LOG|SQRT|[12]_)")
# Compilers know these without a header, or programs link against them.
_LIBRARY = """
abort abs alloca bcmp bcopy bzero cabs cacos calloc carg casin catan ccos cexp cimag clock clog conj cpow
cproj creal csin csqrt ctan exit ffs fork fprintf fputc fputs free fwrite index isalnum isalpha isdigit
islower isspace isupper labs llabs main malloc memchr memcmp memcpy memmove memset printf putc putchar puts
rand read realloc rindex scanf signal snprintf sprintf strcat strchr strcmp strcpy strlen time tolower
toupper write
"""

_RESERVED = {*_OURS.split(), *_KEYWORDS.split(), *_MATH_FUNCTIONS.split(), *_MATH_OTHERS.split()}
_EXTERNAL = {*_LIBRARY.split(), *_MATH_FUNCTIONS.split()}


def is_reserved(name: str) -> bool:
    return name in _RESERVED or bool(_MACROS.match(name))


def is_reserved_for_function(name: str) -> bool:
    """The library's functions also come with an `f` or an `l`, for other types."""
    return is_reserved(name) or name in _EXTERNAL or (name[-1] in "fl" and name[:-1] in _EXTERNAL)
