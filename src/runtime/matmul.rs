//! Large matrix products, on the `gemm` crate.

use crate::data::DType;

/// The least multiplications that pay for a task.
const TASK_WORK: usize = 1 << 21;
/// Each task packs the shared operand again, so it gets at least this many rows or columns.
const MIN_BAND: usize = 64;
const MAX_BANDS: usize = 8;

/// A batch of matrix products.
pub(crate) struct Product {
    pub dtype: DType,
    /// The lengths of the batch axes, then of the rows, the columns and the inner axis.
    pub lens: Vec<usize>,
    /// For the left operand, the right one and the result: the stride of each of those axes, in elements.
    pub strides: [Vec<isize>; 3],
}

/// How a product is cut into bands of rows or of columns. It depends on the shapes alone, and so do the result's bits.
struct Bands {
    /// The position among `Product::lens` of the axis that is cut.
    axis: usize,
    width: usize,
    count: usize,
}

impl Bands {
    fn of(product: &Product) -> Self {
        let (batch, &[rows, columns, inner]) = product.lens.split_last_chunk().expect("a product has three axes");
        let axis = batch.len() + usize::from(columns > rows);
        let len = product.lens[axis];
        let wanted = ((rows * columns).saturating_mul(inner) / TASK_WORK).min(len / MIN_BAND).clamp(1, MAX_BANDS);
        let width = len.div_ceil(wanted).next_multiple_of(16);
        Self { axis, width, count: len.div_ceil(width) }
    }
}

/// The number of independent pieces of the product.
pub(crate) fn tasks(product: &Product) -> usize {
    product.lens[..product.lens.len() - 3].iter().product::<usize>() * Bands::of(product).count
}

/// Whether the pieces are large enough to be worth other threads.
pub(crate) fn is_worth_threads(product: &Product) -> bool {
    tasks(product) > 1 && product.lens.iter().copied().fold(1, usize::saturating_mul) >= 2 * TASK_WORK
}

/// Computes one piece.
///
/// # Safety
///
/// `starts` must point to the first elements of the left operand, the right one and the result, from which the strides
/// reach only valid elements. No other thread may be running the same task.
pub(crate) unsafe fn run(product: &Product, task: usize, starts: [*mut u8; 3]) {
    let (bands, batch_rank) = (Bands::of(product), product.lens.len() - 3);
    let first = task % bands.count * bands.width;
    let len =
        |axis: usize| if axis == bands.axis { bands.width.min(product.lens[axis] - first) } else { product.lens[axis] };
    let stride = |operand: usize, axis: usize| product.strides[operand][axis];
    let corner = |operand: usize| {
        let mut offset = first as isize * stride(operand, bands.axis);
        let mut matrix = task / bands.count;
        for axis in (0..batch_rank).rev() {
            offset += (matrix % product.lens[axis]) as isize * stride(operand, axis);
            matrix /= product.lens[axis];
        }
        starts[operand].wrapping_offset(offset * product.dtype.size() as isize)
    };
    let (row, column, inner) = (batch_rank, batch_rank + 1, batch_rank + 2);
    let [left, right, result] = [0, 1, 2];
    macro_rules! multiply {
        ($float:ty) => {
            // SAFETY: the corners and strides describe elements of the buffers, and tasks write disjoint bands.
            unsafe {
                gemm::gemm::<$float>(
                    len(row),
                    len(column),
                    len(inner),
                    corner(result).cast(),
                    stride(result, column),
                    stride(result, row),
                    false,
                    corner(left).cast(),
                    stride(left, inner),
                    stride(left, row),
                    corner(right).cast(),
                    stride(right, column),
                    stride(right, inner),
                    0.0,
                    1.0,
                    false,
                    false,
                    false,
                    gemm::Parallelism::None,
                )
            }
        };
    }
    if product.dtype == DType::F32 { multiply!(f32) } else { multiply!(f64) }
}
