//! Distributions, as arithmetic on the hash of a key and each element's position.

use std::f64::consts::SQRT_2;

use super::{Binary, Expr, Op, Unary};
use crate::data::{DType, Scalar, Shape};
use crate::error::{Result, ensure};

/// The methods of a key.
impl Expr<'_> {
    /// A new key for each of some integers.
    pub fn fold_in(self, data: Self) -> Result<Self> {
        ensure!(data.dtype().is_integer(), DType, "only integers fold into a key, not {}", data.dtype());
        self.hashed(data.cast(DType::I64), DType::I64)
    }

    pub fn split_key(self, keys: usize) -> Result<Self> {
        self.draws(DType::I64, &[keys].into())
    }

    pub fn uniform(self, dtype: DType, shape: &Shape) -> Result<Self> {
        ensure!(dtype.is_float(), DType, "gives f32 or f64, not {dtype}");
        self.draws(dtype, shape)
    }

    pub fn normal(self, dtype: DType, shape: &Shape) -> Result<Self> {
        // Half a step up makes the draws symmetric about zero, and keeps -1 out.
        let step = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        Ok((2.0 * self.uniform(dtype, shape)? + (step / 2.0 - 1.0)).apply(Op::Unary(Unary::Erfinv)) * SQRT_2)
    }

    pub fn bernoulli(self, probability: Self, shape: &Shape) -> Result<Self> {
        let ty = probability.ty();
        ensure!(ty.dtype.is_float(), DType, "a probability is a float, not {}", ty.dtype);
        ensure!(ty.shape.broadcasts_to(shape), Shape, "probabilities of {} do not broadcast to {shape}", ty.shape);
        if let Some(literal) = probability.literal() {
            ensure!(
                (0.0..=1.0).contains(&literal.to::<f64>()),
                Argument,
                "a probability is from 0 to 1, not {literal}"
            );
        }
        Ok(self.draws(ty.dtype, shape)?.lt(probability))
    }

    pub fn integers(self, low: i64, high: i64, shape: &Shape) -> Result<Self> {
        ensure!(low < high, Argument, "the range from {low} up to {high} is empty");
        ensure!(high.checked_sub(low).is_some(), Limit, "the range from {low} up to {high} has 2^63 integers or more");
        let (b, bits) = (self.builder, self.draws(DType::I64, shape)?);
        let [low, span] = [low, high - low].map(|it| b.literal(Scalar::I64(it)));
        let rest = b.apply(Op::Binary(Binary::Rem), &[bits, span]);
        Ok(low + rest.lt(0.0).select(rest + span, rest))
    }

    fn draws(self, dtype: DType, shape: &Shape) -> Result<Self> {
        shape.check()?;
        self.hashed(self.builder.apply(Op::Iota(shape.size()), &[]).reshape(shape), dtype)
    }

    fn hashed(self, counters: Self, dtype: DType) -> Result<Self> {
        ensure!(self.dtype().is_integer(), DType, "a key is an integer, not {}", self.dtype());
        ensure!(self.rank() == 0, Shape, "a key is a scalar, not {}; take one, or `vmap` over them", self.ty());
        Ok(self.builder.apply(Op::Threefry(dtype), &[self.cast(DType::I64), counters]))
    }
}
