//! `erf`: an odd polynomial below 1, and 1 - e^(ln erfc) from there on. `erfc`: a polynomial times its own decay.

use super::exp::{exp, split_exp};
use super::lane::{Fit, Lane, Precisions};

/// erf x rounds to 1 from here on.
const SATURATION: Precisions<f64> = Precisions { single: 4.0, double: 6.0 };
/// erf(x) / x - 1 in powers of x², for |x| ≤ 1: Remez fit for the relative error of erf x.
const NEAR_ZERO: Fit = Fit {
    single: &[0.12837917, -0.37612626, 0.112835854, -0.026853813, 0.0051883277, -0.00080101955, 7.853867e-5],
    double: &[
        0.12837916709551256,
        -0.3761263890318352,
        0.11283791670944184,
        -0.02686617064311139,
        0.005223977606117989,
        -0.0008548325929296111,
        0.00012055293576450545,
        -1.4924712294752659e-5,
        1.6447131494882777e-6,
        -1.6206313254516387e-7,
        1.3710978512408646e-8,
        -7.779465445261772e-10,
    ],
};
/// ln erfc x in powers of x - 1, for 1 ≤ x ≤ `SATURATION`: Remez fit for the absolute error of erfc x. That is all
/// erf needs, but it leaves few correct digits in erfc itself at the far end.
const LOG_ERFC: Fit = Fit {
    single: &[-1.8496056, -2.6389668, -0.84311986, -0.041493624, 0.009877055, -0.001814509, 0.00018211521],
    double: &[
        -1.8496055099332482,
        -2.6389675142347757,
        -0.8431072563594133,
        -0.04156109802506929,
        0.01003382517903653,
        -0.001977901215421244,
        0.00023731643372941962,
        2.6296328783632288e-5,
        -2.719897505111937e-5,
        9.671379400102324e-6,
        -2.131941971100365e-6,
        2.0481354264766342e-7,
        5.8010632343227945e-8,
        -3.339083262696763e-8,
        8.518640178131892e-9,
        -1.3190761286217762e-9,
        1.1932269277837208e-10,
        -4.864852324174067e-12,
    ],
};

/// erfc x rounds to 0 from here on.
const UNDERFLOW: Precisions<f64> = Precisions { single: 10.1, double: 27.3 };
/// The `c` of t = (x - c)/(x + c), which maps the range of `x` into [-1, 1].
const CENTRE: Precisions<f64> = Precisions { single: 2.0, double: 4.0 };
/// (1 + 2x) · e^(x²) · erfc x - 1 in powers of t, for 0 ≤ x ≤ `UNDERFLOW`: Chebyshev fit.
const SCALED_ERFC: Fit = Fit {
    single: &[
        0.27697837,
        -0.09276395,
        -0.16603042,
        0.16405506,
        -0.054214075,
        -0.00806145,
        0.008663137,
        0.0013282917,
        -0.0012623772,
        -0.00042332226,
    ],
    double: &[
        0.2329951186255525,
        -0.13962111684056286,
        0.015379652102621091,
        0.0680970542547336,
        -0.10103906603637362,
        0.09373283499690535,
        -0.0663303658110103,
        0.03716751556105671,
        -0.016197734065502876,
        0.005031969765051122,
        -0.0007577732963739462,
        -0.00019925553476007838,
        0.0001506220523230599,
        -2.4403160497192634e-5,
        -1.1224293594679385e-5,
        5.718067004785881e-6,
        3.006053020270926e-7,
        -8.356886054802244e-7,
        6.326381936013845e-8,
        1.1597564919712835e-7,
        -7.796210935750394e-9,
        -1.3952812123042382e-8,
        -1.907388627007971e-9,
    ],
};

pub(super) fn erf(x: Lane<'_>) -> Lane<'_> {
    let (k, q) = split_exp((x.abs().at_most(x.pick(&SATURATION)) - 1.0).polynomial(&LOG_ERFC));
    let far = (q + 1.0).mul_add(-k.pow2(), 1.0).times_sign_of(x);
    far.unless(x.abs().lt(1.0), x.mul_add((x * x).polynomial(&NEAR_ZERO), x))
}

pub(super) fn erfc(x: Lane<'_>) -> Lane<'_> {
    let (size, centre) = (x.abs().at_most(x.pick(&UNDERFLOW)), x.pick(&CENTRE));
    // t + 1 is a quotient without a difference, so it has all its digits where t is near -1 and the polynomial is steepest.
    let excess = (size / (size + centre)).mul_add(2.0, -1.0).polynomial(&SCALED_ERFC);
    // (1 + excess)/(1 + 2x), with one step of refinement that takes back the roundings of both sums.
    let inverse = x.number(1.0) / size.mul_add(2.0, 1.0);
    let guess = excess.mul_add(inverse, inverse);
    let residual = (-guess).mul_add(size * 2.0, 1.0) - guess + excess;
    // The exponential would magnify the rounding error of x², so that is taken back too.
    let square = size * size;
    let scaled = guess + (-size.mul_add(size, -square)).mul_add(guess, residual * inverse);
    let tail = scaled * exp(-square);
    tail.unless(x.lt(0.0), x.number(2.0) - tail)
}
