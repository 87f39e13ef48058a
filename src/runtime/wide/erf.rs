//! `erf`: an odd polynomial below 1, and 1 - e^(ln erfc) from there on.

use super::Erf;
use super::dispatch::impl_algorithm;
use super::exp::{ExpConstants, split_exp};

trait ErfConstants: ExpConstants {
    /// erf x rounds to 1 from here on.
    const SATURATION: Self;
    /// erf(x) / x - 1 in powers of x², for |x| ≤ 1: Remez fit for the relative error of erf x.
    const NEAR_ZERO: &[Self];
    /// ln erfc x in powers of x - 1, for 1 ≤ x ≤ `SATURATION`: Remez fit for the absolute error of erfc x. That is all
    /// erf needs, but it leaves few correct digits in erfc itself at the far end.
    const LOG_ERFC: &[Self];
}

impl ErfConstants for f32 {
    const SATURATION: f32 = 4.0;
    const NEAR_ZERO: &[f32] =
        &[0.12837917, -0.37612626, 0.112835854, -0.026853813, 0.0051883277, -0.00080101955, 7.853867e-5];
    const LOG_ERFC: &[f32] =
        &[-1.8496056, -2.6389668, -0.84311986, -0.041493624, 0.009877055, -0.001814509, 0.00018211521];
}

impl ErfConstants for f64 {
    const SATURATION: f64 = 6.0;
    const NEAR_ZERO: &[f64] = &[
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
    ];
    const LOG_ERFC: &[f64] = &[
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
    ];
}

#[inline(always)]
fn erf<T: ErfConstants>(x: T) -> T {
    // Vector code computes both arms and blends them; scalar code takes only one.
    if x.abs() < T::ONE {
        x.mul_add((x * x).polynomial(T::NEAR_ZERO), x)
    } else {
        let (k, q) = split_exp((x.abs().at_most(T::SATURATION) - T::ONE).polynomial(T::LOG_ERFC));
        (q + T::ONE).mul_add(-k.pow2(), T::ONE).copysign(x)
    }
}

impl_algorithm!(Erf, erf);
