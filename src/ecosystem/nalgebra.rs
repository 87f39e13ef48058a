//! nalgebra's vectors and matrices as [`Array`]s and as buffers.
//!
//! A type with one column is a vector, of rank 1. Any other is a matrix, even if it happens to have one column.

use nalgebra::{DMatrix, DVector, Dim, Matrix, RawStorage, RawStorageMut, Scalar};

use crate::data::{Array, Element, Readable, Region, Shape, Writable};
use crate::error::{Error, Result, bail, ensure};
use crate::trace::{Argument, Arguments, Tensor};

fn shape<T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(matrix: &Matrix<T, R, C, S>) -> ([usize; 2], usize) {
    (matrix.shape().into(), if C::try_to_usize() == Some(1) { 1 } else { 2 })
}

fn row_major<T: Copy, R: Dim, C: Dim, S: RawStorage<T, R, C>>(matrix: &Matrix<T, R, C, S>) -> impl Iterator<Item = T> {
    (0..matrix.nrows()).flat_map(move |row| (0..matrix.ncols()).map(move |column| matrix[(row, column)]))
}

/// Copies the elements. As with `clone_owned`, they must fit in memory.
impl<T: Element + Scalar, R: Dim, C: Dim, S: RawStorage<T, R, C>> From<&Matrix<T, R, C, S>> for Array {
    fn from(matrix: &Matrix<T, R, C, S>) -> Self {
        let (lens, rank) = shape(matrix);
        Self::own(Shape::from(&lens[..rank]), T::into_data(row_major(matrix).collect()))
    }
}

/// Takes the elements over.
impl<T: Element + Scalar> From<DVector<T>> for Array {
    fn from(vector: DVector<T>) -> Self {
        Vec::from(vector.data).into()
    }
}

impl<T: Element + Scalar> From<DMatrix<T>> for Array {
    fn from(matrix: DMatrix<T>) -> Self {
        Self::from(&matrix)
    }
}

/// Takes the elements over. Fails unless the array is a vector of this dtype.
impl<T: Element + Scalar> TryFrom<Array> for DVector<T> {
    type Error = Error;

    fn try_from(array: Array) -> Result<Self> {
        ensure!(array.dims().rank() == 1, Shape, "an array of shape {} is not a vector", array.dims());
        array.into_vec().map(Self::from_vec)
    }
}

/// Fails unless the array is a matrix of this dtype.
impl<T: Element + Scalar> TryFrom<Array> for DMatrix<T> {
    type Error = Error;

    fn try_from(array: Array) -> Result<Self> {
        let [rows, columns] = array.dims()[..] else {
            bail!(Shape, "an array of shape {} is not a matrix", array.dims())
        };
        Ok(Self::from_row_slice(rows, columns, array.as_slice()?))
    }
}

/// The region of a matrix whose first element is at `start`.
fn region<T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
    start: *const T,
) -> Region<'static> {
    let ((lens @ [rows, columns], rank), (down, across)) = (shape(matrix), matrix.strides());
    let is_row_major = lens.contains(&0) || (rows == 1 || down == columns) && (columns == 1 || across == 1);
    Region::matrix(is_row_major.then(|| std::ptr::slice_from_raw_parts(start, rows * columns)), lens, rank)
}

impl<T: Element + Scalar, R: Dim, C: Dim, S: RawStorage<T, R, C>> Readable for Matrix<T, R, C, S> {
    fn region(&self) -> Region<'_> {
        region(self, self.data.ptr())
    }

    fn to_array(&self) -> Array {
        self.into()
    }
}

impl<T: Element + Scalar, R: Dim, C: Dim, S: RawStorageMut<T, R, C>> Writable for Matrix<T, R, C, S> {
    fn region_mut(&mut self) -> Region<'_> {
        let start = self.data.ptr_mut();
        region(self, start)
    }
}

impl<T: Element + Scalar, R: Dim, C: Dim, S: RawStorage<T, R, C>> Argument for Matrix<T, R, C, S> {
    type Tensors = Tensor;

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Tensor {
        let (lens, rank) = shape(self);
        arguments.push_copy(|| super::copy_view(&lens[..rank], row_major(self)))
    }
}
