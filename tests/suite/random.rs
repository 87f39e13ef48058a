//! Random numbers from keys.

use egrad::prelude::*;
use egrad::{Listing, Result, random};

use crate::support::{floats, formula, message, values};

#[test]
fn draws_fuse_into_their_reader_and_do_not_depend_on_threads() -> Result<()> {
    let draws = |key: Tensor| random::uniform(key, DType::F32, [1001, 1003]).square().sum_over(1);
    let f = jit(draws).function(5i64)?;
    assert_eq!(f.listing(Listing::Kernels, &Options::new())?.matches("parallel").count(), 1);
    let [one, three] = [1, 3].map(|threads| f.compile_with(&Options::new().threads(threads)));
    let one = one?;
    assert!(one.scratch_bytes() < 4096, "{}", f.listing(Listing::Kernels, &Options::new())?);
    assert_eq!(one.call(&[5i64.into()])?, three?.call(&[5i64.into()])?);
    assert_ne!(one.call(&[5i64.into()])?, one.call(&[6i64.into()])?);
    Ok(())
}

#[test]
fn distributions_have_their_moments() -> Result<()> {
    const DRAWS: usize = 400_000;
    let moments = jit(|key: Tensor| {
        let [a, b, c, d] = random::split(key);
        let all = [
            random::uniform(a, DType::F64, DRAWS),
            random::normal(b, DType::F32, DRAWS).cast(DType::F64),
            random::bernoulli(c, 0.3, DRAWS).cast(DType::F64),
            random::integers(d, -2, 4, DRAWS).cast(DType::F64),
        ];
        (
            stack(all.map(|it| stack([it.mean(), it.square().mean(), it.min(), it.max()], 0)), 0),
            (all[0] * all[1]).mean(),
        )
    });
    let (found, covariance) = moments.call(11)?;
    let wanted =
        [[0.5, 1.0 / 3.0, 0.0, 1.0], [0.0, 1.0, -4.6, 4.6], [0.3, 0.3, 0.0, 1.0], [0.5, 19.0 / 6.0, -2.0, 3.0]];
    let slack = [[3e-3, 3e-3, 1e-4, 1e-4], [8e-3, 0.012, 0.8, 0.8], [4e-3, 4e-3, 0.0, 0.0], [0.014, 0.025, 0.0, 0.0]];
    for ((found, wanted), slack) in floats(&found).into_iter().zip(wanted.concat()).zip(slack.concat()) {
        assert!((found - wanted).abs() <= slack, "{found} is not {wanted}");
    }
    assert!(floats(&covariance)[0].abs() < 5e-3);
    Ok(())
}

#[test]
fn split_keys_give_the_draws_of_jax() -> Result<()> {
    let wanted = [0.08293764109978641, 0.6919046558787498, 0.32740337409895415, 0.5543124700119197];
    let ([_, _, third], square) = (random::split(random::key(7)), |key| random::uniform(key, DType::F64, [2, 2]));
    assert_eq!(values(square(third)), wanted);
    assert_eq!(values(square(random::fold_in(random::key(7), 2))), wanted);
    assert_eq!(values(vmap(square)(random::keys(random::key(7), 3)).slice(2)), wanted);
    assert_eq!(floats(&formula("random_uniform(random_split(7, 3)[2], [2, 2])").compile()?.call(&[])?[0]), wanted);
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let key = || random::key(1);
    let cases: [(&dyn Fn() -> Tensor, &str); 5] = [
        (&|| random::uniform(constant(1.0), DType::F32, 3), "uniform: a key is an integer, not f64"),
        (
            &|| random::normal(random::keys(key(), 2), DType::F32, 3),
            "normal: a key is a scalar, not i64[2]; take one, or `vmap` over them",
        ),
        (&|| random::uniform(key(), DType::I32, 3), "uniform: gives f32 or f64, not i32"),
        (&|| random::bernoulli(key(), 30.0, 3), "bernoulli: a probability is from 0 to 1, not 30"),
        (&|| random::integers(key(), 3, 3, 3), "integers: the range from 3 up to 3 is empty"),
    ];
    for (build, wanted) in cases {
        assert_eq!(message(trace(build)), wanted);
    }
}
