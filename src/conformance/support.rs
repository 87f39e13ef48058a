//! Test data, comparing results, and running the kernel interpreter.

use crate::data::{Array, DType, Scalar, Shape, Type};
use crate::{Function, Options, compile};

pub(crate) struct Rng(fastrand::Rng);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Floats uniform on `range`; integers from 1 to 99, of either sign; or either truth value.
    pub fn array(&mut self, dtype: DType, shape: &[usize], (low, high): (f64, f64)) -> Array {
        self.collect(dtype, shape, |rng| match dtype {
            DType::Bool => Scalar::Bool(rng.below(2) == 0),
            _ if dtype.is_integer() => Scalar::I64((1 + rng.below(99) as i64) * rng.pick(&[1, -1])),
            _ => Scalar::F64(low + (high - low) * rng.0.f64()),
        })
    }

    /// Values on the edges. Unless `is_extreme`, they are few, and none whose sum depends on its order.
    pub fn special_array(&mut self, dtype: DType, shape: &[usize], is_extreme: bool) -> Array {
        const INF: f64 = f64::INFINITY;
        let edges = [f64::NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -1.5];
        let extremes = [1e-310, 1e-40, -1e-20, 88.8, -104.0, 710.0, -746.0, 300.7, 3e9, -3e9, 1e20, 3e38, 1e300];
        let integers = [i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into(), -1, 1, 2, 255, 128, 77];
        let size = Shape::from(shape).size();
        self.collect(dtype, shape, |rng| match dtype {
            DType::Bool => Scalar::Bool(rng.below(size + 1) != 0),
            // `MIN` of a wider dtype is zero in a narrower one, and zero divisors should be rare.
            _ if dtype.is_integer() => Some(Scalar::new(dtype, rng.pick(&integers)))
                .filter(|value| !value.is(0.0) || rng.below(size) == 0)
                .unwrap_or(Scalar::I64(3)),
            _ if is_extreme => Scalar::F64(rng.pick(&[&edges[..], &extremes].concat())),
            _ if rng.below(size) < 2 => Scalar::F64(rng.pick(&edges)),
            _ => Scalar::F64(rng.pick(&edges[5..])),
        })
    }

    fn collect(&mut self, dtype: DType, shape: &[usize], mut element: impl FnMut(&mut Self) -> Scalar) -> Array {
        let ty = Type::new(dtype, shape);
        Array::collect(&ty, (0..ty.shape.size()).map(|_| Ok(element(self)))).unwrap()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tolerance {
    /// With 0, the sign of zero counts too.
    Ulps(u64),
    /// This many ulps; or, for a result below 1, of 1.
    UlpsOrEpsilons(u64),
    /// This many epsilons of the largest finite element, or of 1: for results that depend on the order of a sum.
    Epsilons(f64),
    /// This share of the same, whatever the dtype.
    Within(f64),
}

/// Any NaN equals any other. Integers and truth values must be equal.
pub(crate) fn compare(found: &Array, wanted: &Array, tolerance: Tolerance) -> Result<(), String> {
    if found.ty() != wanted.ty() {
        return Err(format!("found {}, wanted {}", found.ty(), wanted.ty()));
    }
    let dtype = wanted.dtype();
    let magnitudes = wanted.scalars().map(|x| x.to::<f64>().abs());
    let scale = magnitudes.filter(|x| x.is_finite()).fold(1.0, f64::max);
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let is_close = |a: Scalar, b: Scalar| {
        let (x, y) = (a.to::<f64>(), b.to::<f64>());
        match tolerance {
            _ if !dtype.is_float() => a == b,
            _ if !x.is_finite() || !y.is_finite() => x == y || x.is_nan() && y.is_nan(),
            Tolerance::Ulps(ulps) => a.bits().abs_diff(b.bits()) <= ulps || ulps > 0 && x == y,
            Tolerance::UlpsOrEpsilons(ulps) => (x - y).abs() <= ulps as f64 * epsilon * y.abs().max(1.0),
            Tolerance::Epsilons(epsilons) => (x - y).abs() <= epsilons * epsilon * scale,
            Tolerance::Within(share) => (x - y).abs() <= share * scale,
        }
    };
    match found.scalars().zip(wanted.scalars()).position(|(a, b)| !is_close(a, b)) {
        Some(at) => Err(format!("element {at} is {}, wanted {}", found.get(at), wanted.get(at))),
        None => Ok(()),
    }
}

/// Compiles `f` as far as the kernel IR, and interprets that.
pub(crate) fn interpret_kernels(f: &Function, options: &Options, inputs: &[Array]) -> crate::Result<Vec<Array>> {
    compile::kernels(&f.graph, options)?.interpret(inputs)
}

#[test]
fn comparing_fails_in_both_directions() {
    let next = 1.0f64.next_up();
    let differing = [(1.0, next.next_up()), (1.0, f64::NAN), (f64::MAX, f64::INFINITY), (1.0, -1.0)];
    for (a, b) in differing.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
        for tolerance in
            [Tolerance::Ulps(1), Tolerance::UlpsOrEpsilons(1), Tolerance::Epsilons(1.5), Tolerance::Within(3e-16)]
        {
            assert!(compare(&a.into(), &b.into(), tolerance).is_err(), "{a} and {b}");
        }
    }
    assert!(compare(&1.0.into(), &next.into(), Tolerance::Ulps(1)).is_ok());
    assert!(compare(&0.0.into(), &(-0.0).into(), Tolerance::Ulps(0)).is_err());
    assert!(compare(&1.0.into(), &[1.0].into(), Tolerance::Ulps(0)).is_err());
    assert!(compare(&i64::MAX.into(), &(i64::MAX - 1).into(), Tolerance::Epsilons(9.0)).is_err());
}
