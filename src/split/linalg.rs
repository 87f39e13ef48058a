//! Factorisations of small matrices, as arithmetic on their entries. Under a batch, each entry is a tensor.
//!
//! They give what the library's do: NaN where there is no solution or no factor, and a determinant of zero for a singular
//! matrix. Rows are exchanged by `where`, so a zero on the diagonal does no harm.

use rustc_hash::FxHashMap;

use crate::data::{DType, Shape};
use crate::ir::{Cut, Expr, Linalg, Op};
use crate::options::{Goal, Math};
use crate::runtime::factorize::MAX_ROWS_BY_MINORS;

/// The most rows. The code grows with their cube, and at this size the library's call is no longer most of the time.
const MAX_ROWS: usize = 8;

type Matrix<'b> = Vec<Vec<Expr<'b>>>;

pub(super) fn has_definition(op: Linalg, matrices: &Shape) -> bool {
    !matches!(op, Linalg::Expm | Linalg::Pinv) && matrices[matrices.rank() - 1] <= MAX_ROWS
}

/// Whether the definition may be faster than the library.
pub(super) fn is_small(op: Linalg, matrices: &Shape, sides: &Shape) -> bool {
    let limit = if op == Linalg::Cofactors { MAX_ROWS_BY_MINORS } else { MAX_ROWS };
    has_definition(op, matrices) && matrices[matrices.rank() - 1] <= limit && sides[sides.rank() - 1] <= 4 * MAX_ROWS
}

pub(super) fn inline<'b>(op: Linalg, operands: &[Expr<'b>], goal: Goal) -> Expr<'b> {
    let (dtype, batch_axes) = (operands[0].dtype(), operands[0].rank() - 2);
    let wide = if goal == Goal::Reading { dtype } else { DType::F64 };
    let (a, sides) = (entries(operands[0].cast(wide)), || entries(operands[1].cast(wide)));
    // Minors lose more digits to cancellation than pivoting does, and leave the range sooner.
    let by_minors = a.len() <= MAX_ROWS_BY_MINORS && matches!(goal, Goal::Reading | Goal::Speed(Math::Fast));
    let stacked = |matrix: Matrix<'b>| {
        let stack = |parts: &Vec<Expr<'b>>| parts[0].builder.apply(Op::Stack(batch_axes), parts);
        stack(&matrix.iter().map(stack).collect())
    };
    let result = match op {
        Linalg::Solve if by_minors => stacked(cramer(&a, &sides())),
        Linalg::Solve => stacked(solve(a, sides())),
        Linalg::SolveLower => stacked(substitute(&a, sides(), &Vec::from_iter(0..a.len()))),
        Linalg::SolveUpper => stacked(substitute(&a, sides(), &Vec::from_iter((0..a.len()).rev()))),
        Linalg::Cholesky => stacked(cholesky(&a)),
        Linalg::Cofactors => stacked(Minors::of(&a).cofactors()),
        Linalg::Expm | Linalg::Pinv => unreachable!("it has no definition"),
        Linalg::Det | Linalg::DetSign | Linalg::LogDet | Linalg::LogAbsDet => {
            determinant(op, if by_minors { vec![Minors::of(&a).determinant()] } else { signed_pivots(a) })
        }
    };
    result.cast(dtype)
}

fn entries(matrices: Expr<'_>) -> Matrix<'_> {
    let axis = matrices.rank() - 2;
    let along = |x: Expr<'_>| 0..x.shape()[axis];
    let rows = along(matrices).map(|row| matrices.slice_axis(axis, Cut::At(row)));
    rows.map(|row| along(row).map(|column| row.slice_axis(axis, Cut::At(column))).collect()).collect()
}

/// `x`, or NaN where `is_undefined`. A formula leaves that case out.
fn unless<'b>(is_undefined: Expr<'b>, x: Expr<'b>) -> Expr<'b> {
    is_undefined.singular().select(x.number(f64::NAN), x)
}

fn exchange_if<'b>(condition: Expr<'b>, a: &mut Expr<'b>, b: &mut Expr<'b>) {
    (*a, *b) = (condition.select(*b, *a), condition.select(*a, *b));
}

/// The determinants of a matrix's square parts, each computed once. Rows and columns are sets of bits.
struct Minors<'m, 'b> {
    matrix: &'m Matrix<'b>,
    known: FxHashMap<(u32, u32), Expr<'b>>,
}

impl<'m, 'b> Minors<'m, 'b> {
    fn of(matrix: &'m Matrix<'b>) -> Self {
        Self { matrix, known: FxHashMap::default() }
    }

    /// Laplace's expansion along the first of the rows.
    fn minor(&mut self, rows: u32, columns: u32) -> Expr<'b> {
        let (row, members) = (rows.trailing_zeros(), (0..u32::BITS).filter(|column| columns >> column & 1 == 1));
        match rows.count_ones() {
            0 => return self.matrix[0][0].number(1.0).broadcast_to(&self.matrix[0][0].shape()),
            1 => return self.matrix[row as usize][columns.trailing_zeros() as usize],
            _ if let Some(&known) = self.known.get(&(rows, columns)) => return known,
            _ => {}
        }
        let term = |column: u32| {
            self.matrix[row as usize][column as usize] * self.minor(rows ^ 1 << row, columns ^ 1 << column)
        };
        let terms = members.map(term).enumerate();
        let (_, sum) =
            terms.reduce(|(_, sum), (i, term)| (i, if i % 2 == 0 { sum + term } else { sum - term })).expect("a row");
        *self.known.entry((rows, columns)).or_insert(sum)
    }

    fn determinant(&mut self) -> Expr<'b> {
        let all = (1 << self.matrix.len()) - 1;
        self.minor(all, all)
    }

    fn cofactors(&mut self) -> Matrix<'b> {
        let (n, all) = (self.matrix.len(), (1 << self.matrix.len()) - 1);
        let mut cofactor = |row: usize, column: usize| {
            let minor = self.minor(all ^ 1 << row, all ^ 1 << column);
            if (row + column).is_multiple_of(2) { minor } else { -minor }
        };
        (0..n).map(|row| (0..n).map(|column| cofactor(row, column)).collect()).collect()
    }
}

fn cramer<'b>(a: &Matrix<'b>, sides: &Matrix<'b>) -> Matrix<'b> {
    let mut minors = Minors::of(a);
    let (cofactors, determinant) = (minors.cofactors(), minors.determinant());
    let divisor = unless(determinant.eq(0.0), determinant);
    let unknown = |row: usize, column: usize| {
        let terms = cofactors.iter().zip(sides).map(|(cofactors, side)| cofactors[row] * side[column]);
        terms.reduce(|sum, term| sum + term).expect("a row") / divisor
    };
    (0..a.len()).map(|row| (0..sides[0].len()).map(|column| unknown(row, column)).collect()).collect()
}

/// Gaussian elimination with partial pivoting, on rows that may go on beyond the square. Returns the conditions under
/// which two rows were exchanged. What is left below the diagonal means nothing.
fn eliminate<'b>(rows: &mut Matrix<'b>) -> Vec<Expr<'b>> {
    let mut exchanges = Vec::new();
    for step in 0..rows.len() {
        let (top, below) = rows[step..].split_first_mut().expect("a row");
        for row in &mut *below {
            let is_larger = row[step].abs().gt(top[step].abs());
            top[step..].iter_mut().zip(&mut row[step..]).for_each(|(a, b)| exchange_if(is_larger, a, b));
            exchanges.push(is_larger);
        }
        // Below a pivot of zero, all is zero already.
        let divisor = top[step].eq(0.0).singular().select(top[step].number(1.0), top[step]);
        for row in below {
            let multiple = row[step] / divisor;
            (step + 1..row.len()).for_each(|column| row[column] = row[column] - multiple * top[column]);
        }
    }
    exchanges
}

fn solve<'b>(mut a: Matrix<'b>, sides: Matrix<'b>) -> Matrix<'b> {
    let n = a.len();
    a.iter_mut().zip(sides).for_each(|(row, side)| row.extend(side));
    eliminate(&mut a);
    substitute(&a, a.iter().map(|row| row[n..].to_vec()).collect(), &Vec::from_iter((0..n).rev()))
}

/// Solves with a triangular matrix, whose rows each have one more unknown in this `order`.
fn substitute<'b>(a: &Matrix<'b>, mut sides: Matrix<'b>, order: &[usize]) -> Matrix<'b> {
    let is_singular = order.iter().map(|&row| a[row][row].eq(0.0)).reduce(|any, other| any | other).expect("a row");
    for (step, &row) in order.iter().enumerate() {
        // The first unknown's NaN reaches all the others.
        let divisor = if step == 0 { unless(is_singular, a[row][row]) } else { a[row][row] };
        for column in 0..sides[row].len() {
            let known = order[..step].iter().map(|&other| a[row][other] * sides[other][column]);
            sides[row][column] = known.fold(sides[row][column], |rest, term| rest - term) / divisor;
        }
    }
    sides
}

/// The factor of the symmetric part.
fn cholesky<'b>(a: &Matrix<'b>) -> Matrix<'b> {
    let zero = a[0][0].number(0.0).broadcast_to(&a[0][0].shape());
    let (mut factor, mut are_positive) = (vec![vec![zero; a.len()]; a.len()], Vec::new());
    for (row, column) in (0..a.len()).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let entry = if row == column { a[row][row] } else { 0.5 * a[row][column] + 0.5 * a[column][row] };
        let rest = (0..column).fold(entry, |rest, earlier| rest - factor[row][earlier] * factor[column][earlier]);
        factor[row][column] = if row == column { rest.sqrt() } else { rest / factor[column][column] };
        are_positive.extend((row == column).then(|| rest.gt(0.0)));
    }
    let trace = (1..a.len()).fold(factor[0][0], |sum, row| sum + factor[row][row]);
    let is_indefinite = !are_positive.into_iter().fold(trace.lt(f64::INFINITY), |all, other| all & other);
    factor.into_iter().map(|row| row.into_iter().map(|entry| unless(is_indefinite, entry)).collect()).collect()
}

/// Factors whose product is the determinant.
fn signed_pivots(mut a: Matrix<'_>) -> Vec<Expr<'_>> {
    let exchanges = eliminate(&mut a);
    let mut pivots: Vec<_> = (0..a.len()).map(|row| a[row][row]).collect();
    pivots[0] = exchanges.into_iter().fold(pivots[0], |pivot, is_exchanged| is_exchanged.select(-pivot, pivot));
    pivots
}

fn determinant(op: Linalg, mut factors: Vec<Expr<'_>>) -> Expr<'_> {
    let sign = || factors.iter().map(|factor| factor.sign()).reduce(|a, b| a * b).expect("a row");
    let log = || factors.iter().map(|factor| factor.abs().log()).reduce(|a, b| a + b).expect("a row");
    match op {
        Linalg::LogDet if factors.len() == 1 => factors[0].log(),
        Linalg::LogDet => unless(sign().lt(0.0), log()),
        Linalg::LogAbsDet => log(),
        // Adding zero makes -0 into 0.
        Linalg::DetSign => sign() + 0.0,
        _ => {
            // Small and large factors take turns, so that the product leaves the range only if its result does.
            let mut product = factors.remove(0);
            while let Some(mut next) = factors.pop() {
                for other in &mut factors {
                    exchange_if(other.abs().lt(1.0).ne(product.abs().lt(1.0)), &mut next, other);
                }
                product = product * next;
            }
            product + 0.0
        }
    }
}
