//! ndarray's arrays as [`Array`]s and as buffers.

use ndarray::{ArrayBase, ArrayD, ArrayView, ArrayViewD, Data, DataMut, Dimension};

use crate::data::{Array, Element, Readable, Region, Writable};
use crate::error::{Error, Result, error};
use crate::trace::{Argument, Arguments, Tensor};

/// Takes the elements over if they are in row-major order, and else copies them.
impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Array {
    fn from(array: ndarray::Array<T, D>) -> Self {
        if !array.is_standard_layout() {
            return Self::from(&array);
        }
        let (shape, len) = (array.shape().into(), array.len());
        // An array that was sliced in place still owns what it no longer shows.
        let (mut values, start) = array.into_raw_vec_and_offset();
        values.drain(..start.unwrap_or(0));
        values.truncate(len);
        Self::own(shape, T::into_data(values))
    }
}

/// Copies the elements. As with `to_owned`, they must fit in memory.
impl<S: Data<Elem: Element>, D: Dimension> From<&ArrayBase<S, D>> for Array {
    fn from(array: &ArrayBase<S, D>) -> Self {
        Self::own(array.shape().into(), crate::data::Stored::into_data(array.iter().copied().collect()))
    }
}

/// Takes the elements over. Fails unless the dtype and the rank are the array's.
impl<T: Element, D: Dimension> TryFrom<Array> for ndarray::Array<T, D> {
    type Error = Error;

    fn try_from(array: Array) -> Result<Self> {
        let shape = array.shape();
        ArrayD::from_shape_vec(&shape[..], array.into_vec()?)
            .and_then(ArrayD::into_dimensionality)
            .map_err(|_| wrong_rank::<D>(&shape))
    }
}

/// Fails unless the dtype and the rank are the array's.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Array> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(array: &'a Array) -> Result<Self> {
        let view = ArrayViewD::from_shape(&array.dims()[..], array.as_slice()?);
        view.and_then(ArrayViewD::into_dimensionality).map_err(|_| wrong_rank::<D>(array.dims()))
    }
}

fn wrong_rank<D: Dimension>(shape: &crate::Shape) -> Error {
    error!(Shape, "an array of shape {shape} does not have rank {}", D::NDIM.unwrap_or_default())
}

impl<S: Data<Elem: Element>, D: Dimension> Readable for ArrayBase<S, D> {
    fn region(&self) -> Region<'_> {
        Region::shaped(self.as_slice().map(std::ptr::from_ref), self.shape())
    }

    fn to_array(&self) -> Array {
        self.into()
    }
}

impl<S: DataMut<Elem: Element>, D: Dimension> Writable for ArrayBase<S, D> {
    fn region_mut(&mut self) -> Region<'_> {
        let elements = self.as_slice_mut().map(|elements| std::ptr::from_mut(elements).cast_const());
        Region::shaped(elements, self.shape())
    }
}

impl<S: Data<Elem: Element>, D: Dimension> Argument for ArrayBase<S, D> {
    type Tensors = Tensor;

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Tensor {
        arguments.push_copy(|| super::copy_view(self.shape(), self.iter().copied()))
    }
}
