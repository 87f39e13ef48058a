//! Compiled functions as problems for [argmin](https://argmin-rs.org)'s solvers.
//!
//! ```
//! use argmin::core::{CostFunction, Gradient};
//! use egrad::argmin::Objective;
//!
//! let bowl = Objective::<Vec<f64>>::new(2, |x| (x - 1.0).square().sum())?;
//! assert_eq!((bowl.cost(&vec![3.0, 1.0])?, bowl.gradient(&vec![3.0, 1.0])?), (4.0, vec![4.0, 0.0]));
//! assert_eq!(bowl.evaluations(), 1);
//! # Ok::<(), argmin::core::Error>(())
//! ```

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use argmin::core::{CostFunction, Error, Gradient, Hessian, Jacobian, Operator};

use super::data::{Data, UNKNOWNS, trace_ranked};
use super::vectors::Convert;
use crate::{Argument, Array, Compiled, DType, Function, Options, Result, Runner, Tensor};

/// The vectors that a solver works on: `Vec<f64>`, and with those features, ndarray's `Array1` and nalgebra's `DVector`.
pub trait Vector: Convert {}

impl<V: Convert> Vector for V {}

/// A function to minimise: a `CostFunction`, `Gradient` and `Hessian`.
///
/// The cost and the gradient are computed together, and kept until the point changes. The Hessian is compiled when it is
/// first asked for.
pub struct Objective<V> {
    code: Arc<Code>,
    data: Data,
    last: Mutex<Evaluation>,
    vectors: PhantomData<fn(V)>,
}

/// What an objective shares with those on other data.
struct Code {
    function: Function,
    options: Options,
    gradient: Compiled,
    hessian: OnceLock<Result<Compiled>>,
}

struct Evaluation {
    runner: Runner,
    point: Option<Vec<f64>>,
    cost: f64,
    gradient: Vec<f64>,
    count: usize,
}

impl<V: Vector> Objective<V> {
    /// Compiles `cost`, which takes a vector of `len` `f64`s and gives a scalar.
    pub fn new(len: usize, cost: impl FnOnce(Tensor) -> Tensor) -> Result<Self> {
        Self::new_with(len, cost, &Options::new())
    }

    /// As [`new`](Self::new), with other options.
    pub fn new_with(len: usize, cost: impl FnOnce(Tensor) -> Tensor, options: &Options) -> Result<Self> {
        Self::with_data(len, (), |x, ()| cost(x), options)
    }

    /// As [`new_with`](Self::new_with), for a function that also takes `data`.
    ///
    /// ```
    /// use argmin::core::CostFunction;
    /// use egrad::argmin::Objective;
    /// use egrad::Options;
    ///
    /// let around_one = Objective::with_data(1, 1.0, |x, centre| (x - centre).square().sum(), &Options::new())?;
    /// let around_five = around_one.for_data(5.0)?;
    /// assert_eq!((around_one.cost(&vec![2.0])?, around_five.cost(&vec![2.0])?), (1.0, 9.0));
    /// # Ok::<(), argmin::core::Error>(())
    /// ```
    pub fn with_data<D: Argument>(
        len: usize,
        data: D,
        cost: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        options: &Options,
    ) -> Result<Self> {
        let (function, data) = trace_ranked(len, &data, 0, cost)?;
        let gradient = function.with_gradients([UNKNOWNS])?.compile_with(options)?;
        Self::of(Arc::new(Code { function, options: options.clone(), gradient, hessian: OnceLock::new() }), data)
    }

    /// The same objective on other data of the same shapes, which shares the code.
    pub fn for_data(&self, data: impl Argument) -> Result<Self> {
        Self::of(Arc::clone(&self.code), self.data.replaced(&data)?)
    }

    fn of(code: Arc<Code>, data: Data) -> Result<Self> {
        let gradient = Array::zeros(DType::F64, code.gradient.inputs()[0].shape())?.into_vec()?;
        let last = Evaluation { runner: code.gradient.runner(), point: None, cost: 0.0, gradient, count: 0 };
        Ok(Self { code, data, last: Mutex::new(last), vectors: PhantomData })
    }

    /// How often the cost and the gradient have been computed.
    pub fn evaluations(&self) -> usize {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).count
    }

    fn at(&self, point: &V) -> Result<MutexGuard<'_, Evaluation>> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let is_it = |known: &Vec<f64>| known.elements().map(f64::to_bits).eq(point.elements().map(f64::to_bits));
        if !last.point.as_ref().is_some_and(is_it) {
            let (Evaluation { runner, point: known, cost, gradient, count }, point) =
                (&mut *last, Vec::from_iter(point.elements()));
            (*known, *count) = (None, *count + 1);
            runner.call_into(&self.data.after(&[&point]), &mut [cost, gradient])?;
            *known = Some(point);
        }
        Ok(last)
    }
}

impl<V: Vector> CostFunction for Objective<V> {
    type Param = V;
    type Output = f64;

    fn cost(&self, point: &V) -> Result<f64, Error> {
        Ok(self.at(point)?.cost)
    }
}

impl<V: Vector> Gradient for Objective<V> {
    type Param = V;
    type Gradient = V;

    fn gradient(&self, point: &V) -> Result<V, Error> {
        Ok(V::vector(self.at(point)?.gradient.clone()))
    }
}

impl<V: Vector> Hessian for Objective<V> {
    type Param = V;
    type Hessian = V::Matrix;

    fn hessian(&self, point: &V) -> Result<V::Matrix, Error> {
        let Code { function, options, hessian, .. } = &*self.code;
        let compiled = hessian.get_or_init(|| function.with_hessians([UNKNOWNS])?.compile_with(options));
        Ok(V::matrix(self.data.last_result(compiled.as_ref().map_err(Clone::clone)?, point.elements().collect())?)?)
    }
}

/// The residuals of a least-squares problem: an `Operator` and its `Jacobian`.
///
/// ```
/// use argmin::core::{Jacobian, Operator};
/// use egrad::argmin::Residuals;
///
/// let squares = Residuals::<Vec<f64>>::new(2, |x| x.square() - 4.0)?;
/// assert_eq!(squares.apply(&vec![2.0, 3.0])?, [0.0, 5.0]);
/// assert_eq!(squares.jacobian(&vec![2.0, 3.0])?, [[4.0, 0.0], [0.0, 6.0]]);
/// # Ok::<(), argmin::core::Error>(())
/// ```
pub struct Residuals<V> {
    values: Compiled,
    jacobian: Compiled,
    data: Data,
    vectors: PhantomData<fn(V)>,
}

impl<V: Vector> Residuals<V> {
    /// Compiles `residuals`, which takes a vector of `len` `f64`s and gives a vector.
    pub fn new(len: usize, residuals: impl FnOnce(Tensor) -> Tensor) -> Result<Self> {
        Self::new_with(len, residuals, &Options::new())
    }

    /// As [`new`](Self::new), with other options.
    pub fn new_with(len: usize, residuals: impl FnOnce(Tensor) -> Tensor, options: &Options) -> Result<Self> {
        Self::with_data(len, (), |x, ()| residuals(x), options)
    }

    /// As [`new_with`](Self::new_with), for a function that also takes `data`.
    pub fn with_data<D: Argument>(
        len: usize,
        data: D,
        residuals: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        options: &Options,
    ) -> Result<Self> {
        let (function, data) = trace_ranked(len, &data, 1, residuals)?;
        Ok(Self {
            values: function.compile_with(options)?,
            jacobian: function.with_jacobians([UNKNOWNS])?.compile_with(options)?,
            data,
            vectors: PhantomData,
        })
    }

    /// The same residuals on other data of the same shapes, which share the code.
    pub fn for_data(&self, data: impl Argument) -> Result<Self> {
        let data = self.data.replaced(&data)?;
        Ok(Self { values: self.values.clone(), jacobian: self.jacobian.clone(), data, vectors: PhantomData })
    }
}

impl<V: Vector> Operator for Residuals<V> {
    type Param = V;
    type Output = V;

    fn apply(&self, point: &V) -> Result<V, Error> {
        Ok(V::vector(self.data.last_result(&self.values, point.elements().collect())?.into_vec()?))
    }
}

impl<V: Vector> Jacobian for Residuals<V> {
    type Param = V;
    type Jacobian = V::Matrix;

    fn jacobian(&self, point: &V) -> Result<V::Matrix, Error> {
        Ok(V::matrix(self.data.last_result(&self.jacobian, point.elements().collect())?)?)
    }
}

impl<V> fmt::Debug for Objective<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Objective").finish_non_exhaustive()
    }
}

impl<V> fmt::Debug for Residuals<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Residuals").finish_non_exhaustive()
    }
}
