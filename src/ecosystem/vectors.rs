//! The vectors and matrices of argmin's backends.

use crate::{Array, Result};

pub trait Convert: Sized {
    type Matrix;

    fn elements(&self) -> impl Iterator<Item = f64>;
    fn vector(elements: Vec<f64>) -> Self;
    fn matrix(array: Array) -> Result<Self::Matrix>;
}

impl Convert for Vec<f64> {
    type Matrix = Vec<Vec<f64>>;

    fn elements(&self) -> impl Iterator<Item = f64> {
        self.iter().copied()
    }

    fn vector(elements: Vec<f64>) -> Self {
        elements
    }

    fn matrix(array: Array) -> Result<Self::Matrix> {
        let (shape, elements) = (array.shape(), array.as_slice()?);
        Ok((0..shape[0]).map(|row| elements[row * shape[1]..][..shape[1]].to_vec()).collect())
    }
}

macro_rules! foreign_vector {
    ($feature:literal, $vector:ty, $matrix:ty) => {
        #[cfg(feature = $feature)]
        impl Convert for $vector {
            type Matrix = $matrix;

            fn elements(&self) -> impl Iterator<Item = f64> {
                self.iter().copied()
            }

            fn vector(elements: Vec<f64>) -> Self {
                Self::from_vec(elements)
            }

            fn matrix(array: Array) -> Result<Self::Matrix> {
                array.try_into()
            }
        }
    };
}

foreign_vector!("ndarray", ndarray::Array1<f64>, ndarray::Array2<f64>);
foreign_vector!("nalgebra", nalgebra::DVector<f64>, nalgebra::DMatrix<f64>);
