//! The functions that are written as source code, and what they are called with.

use std::sync::LazyLock;

use crate::conformance::random::differentiated_programs;
use crate::conformance::support::{Rng, Tolerance};
use crate::conformance::table::rows;
use crate::conformance::{DTYPES, traced};
use crate::prelude::*;
use crate::{Port, SourceCode, root};

/// Nothing, straight-line code, and loops with partial sums and a tail.
const LENS: [usize; 3] = [0, 2, 37];
const RANDOM_PROGRAMS: u64 = 40;
/// The contract bounds the absolute error of these near their zeros, and not the relative one.
const ACCURATE_IN_ABSOLUTE_TERMS: [&str; 3] = ["lgamma", "digamma", "betaln"];

pub(super) struct Trial {
    /// That of the generated function.
    pub name: String,
    pub title: String,
    pub function: Function,
    pub code: SourceCode,
    pub calls: Vec<Vec<Array>>,
    pub tolerance: Tolerance,
}

#[derive(Default)]
struct Trials(Vec<Trial>);

pub(super) fn all() -> &'static [Trial] {
    static ALL: LazyLock<Vec<Trial>> = LazyLock::new(|| {
        let mut trials = Trials(unusual());
        trials.add_table();
        trials.add_factorisations();
        trials.add_random_programs();
        trials.0
    });
    &ALL
}

/// Failures, patterns, sums that need care, and names that are no identifiers.
pub(super) fn unusual() -> Vec<Trial> {
    let mut trials = Trials::default();
    let scalars = |values: &[f64]| values.iter().map(|&it| vec![Array::from(it)]).collect::<Vec<_>>();
    let of_scalar = |f: fn(Tensor) -> Tensor| trace(|| f(input("x", DType::F64, []))).unwrap();
    let failing: [fn(Tensor) -> Tensor; 6] = [
        |x| zeros(DType::F64, [0]).gather(x.cast(DType::I32), 0),
        |x| constant([1.5, 2.5]).gather(x.cast(DType::I32), 0),
        |x| x + constant([1.5, 2.5]).gather(constant(2), 0),
        |x| 7 / (x.cast(DType::I64) + 4),
        |x| bounded_while_loop(5, x, |x| x.lt(8.0), |x| x + 2.0).sin().grad(x),
        |x| root(|y| y * y - x, constant(1.0)).grad(x),
    ];
    for f in failing {
        trials.add("a failure", of_scalar(f), Math::Default, scalars(&[1.0, -4.0, 2.0]), Tolerance::Epsilons(4.0));
    }
    let rounded = of_scalar(|x| x * (x + 2.0) - 3.0 * x);
    trials.add("products that are rounded", rounded, Math::Default, scalars(&[1.0 + 1e-9, 1.1]), Tolerance::Ulps(0));
    for len in [4, 64] {
        let of_pairs = |name| input(name, DType::F64, [len, 2]).unstack(1);
        let complex = trace(|| {
            let (a, b) = (of_pairs("a"), of_pairs("b"));
            stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]], 1)
        });
        trials.add_at_random("complex products that are rounded", complex.unwrap(), Tolerance::Ulps(0));
    }
    let foregone = of_scalar(|x| x.cast(DType::U8).cast(DType::I32).lt(256) & x.cast(DType::U8).ge(0));
    trials.add("comparisons that always hold", foregone, Math::Strict, scalars(&[-3.0]), Tolerance::Ulps(0));
    let slopes = of_scalar(|x| stack([0, 1, 2, 9].map(|order| x.polygamma(order)), 0));
    trials.add("polygamma", slopes, Math::Default, scalars(&[-2.3, 0.01, 40.0, -3.0]), Tolerance::Epsilons(16.0));

    let sums = trace(|| {
        [0, 1].map(|axis| input("x", DType::F32, [3001, 19]).reshape([[3001, 19], [19, 3001]][axis]).sum_over(axis))
    });
    let tenths = Array::new([3001, 19], vec![0.1f32; 3001 * 19]).unwrap();
    trials.add("long sums", sums.unwrap(), Math::Default, vec![vec![tenths; 2]], Tolerance::Within(3e-7));

    let chain =
        Function::from_formula("x[1:]*sin(x[:-1])*x[0]", DType::F64, &[Port::new("x", DType::F64, [90])]).unwrap();
    for (f, pattern) in [chain.with_sparse_jacobian("x").unwrap(), chain.with_lower_hessian("x").unwrap()] {
        trials.add_at_random("sparse", f.with_pattern(&pattern).unwrap(), Tolerance::Epsilons(64.0));
    }

    let names = "*/ int main(){} /*|a\"b\\|??/|x\ny|int|class|self|Some|exp|sinf|NAN|M_PI|INT32_MAX|linux|θ₁|theta1|😀|_|__x|2x|\
        scratch|work|TABLE|i|t1|maximum_f64|Scratch|size_t|OWN_SCRATCH_BYTES|Y|a b|a_b|a_b_2|libm";
    let names = names.replace("OWN", &format!("F{}", trials.0.len()));
    let named = trace(|| {
        let add = |sum: Tensor, name: &str| {
            let name = name.replace("*/", "*/x").replace("/*", "x/*").replace("??/", "??/x");
            let x = name_scope(&name, || input(&name, DType::F64, [20]).exp().named(&name));
            sum.maximum(x).cumsum() * 0.1 + input(&format!("{name}/.."), DType::F32, []).sin().cast(DType::F64)
        };
        let first = names.split('|').map(|name| input(name.trim_matches('/'), DType::F64, [20])).reduce(|a, b| a * b);
        names.split('|').fold(first.unwrap() + constant(Vec::from_iter((0..20).map(|it| f64::from(it * it)))), add)
    });
    trials.add_at_random("names", named.unwrap(), Tolerance::Within(1e-6));
    trials.0
}

impl Trials {
    fn add(&mut self, title: &str, function: Function, math: Math, calls: Vec<Vec<Array>>, tolerance: Tolerance) {
        let (name, title) = (format!("f{}", self.0.len()), title.to_owned());
        let code = function.source_code(&name, &Options::new().math(math)).expect(&title);
        self.0.push(Trial { name, title, function, code, calls, tolerance });
    }

    fn add_at_random(&mut self, title: &str, function: Function, tolerance: Tolerance) {
        let mut rng = Rng::new(11);
        let inputs = function.inputs().iter().map(|port| rng.array(port.dtype(), &port.shape(), (-1.0, 1.0))).collect();
        self.add(title, function, Math::Default, vec![inputs], tolerance);
    }

    fn add_table(&mut self) {
        let (rows, mut rng) = (rows(), Rng::new(1));
        for (row, dtype) in
            rows.iter().flat_map(|row| DTYPES.map(|it| (row, it))).filter(|(row, it)| (row.accepts)(*it))
        {
            let is_widest =
                DTYPES.into_iter().filter(|&it| (row.accepts)(it)).max_by_key(|it| it.size()) == Some(dtype);
            for len in LENS.into_iter().filter(|&len| len >= row.min_len && (is_widest || len == LENS[2])) {
                let (shapes, is_elementwise) = ((row.shapes)(len), matches!(row.tolerance, Tolerance::Ulps(_)));
                let ordinary: Vec<_> = shapes.iter().map(|shape| rng.array(dtype, shape, row.range)).collect();
                let special = shapes.iter().map(|shape| rng.special_array(dtype, shape, is_elementwise)).collect();
                let is_absolute = ACCURATE_IN_ABSOLUTE_TERMS.contains(&row.name) && is_elementwise;
                let tolerance = if is_absolute { Tolerance::UlpsOrEpsilons(4) } else { row.tolerance };
                let (title, function) = (format!("{} of {len} in {dtype}", row.name), traced(row, &ordinary));
                self.add(&title, function, Math::Default, vec![ordinary, special], tolerance);
            }
        }
    }

    /// Of matrices that are too large to be written out. Where one is singular, the results are those that are unique.
    fn add_factorisations(&mut self) {
        type Results = fn(Tensor) -> Vec<Tensor>;
        fn is_orthogonal(q: Tensor) -> Tensor {
            q.transpose().matmul(q)
        }
        let of_regular: [Results; 5] = [
            |a| vec![a.inv(), (a + 4.0 * eye(DType::F64, 9)).solve_lower(a), a.matmul(a.transpose()).cholesky()],
            |a| vec![a.qr().0, a.slice(..5).qr().1, a.eigh().1, a.slice(..6).svd().2, a.slice((.., ..4)).svd().0],
            |a| vec![(9.0 * a).expm(), stack([a, a.square()], 0).expm().grad(a), a.logdet(), a.cholesky()],
            |a| {
                vec![
                    (a * arange(-4.0, 5.0, 1.0).exp().powi(140)).det(),
                    (1e200 * a).svd().1,
                    (1e-200 * a).eigh().0 * 1e200,
                ]
            },
            |a| vec![a.slice((.., ..3)).lstsq(a.slice(0)).grad(a), a.reshape(81).top_k(7, 0).1],
        ];
        let of_any: Results = |a| {
            let ((q, r), (w, v), (u, s, vt)) = (a.qr(), a.eigh(), a.svd());
            let products = [q.matmul(r), (v * w).matmul(v.transpose()), (u * s).matmul(vt)];
            [&products[..], &[q, v, u, vt].map(is_orthogonal), &[w, s, a.det(), a.det().grad(a), a.pinv()]].concat()
        };
        let function = |results: Results| trace(|| results(input("a", DType::F64, [9, 9]))).unwrap();
        for results in of_regular {
            self.add_at_random("a regular matrix", function(results), Tolerance::Within(1e-11));
        }
        let regular = || constant(Rng::new(12).array(DType::F64, &[9, 9], (-1.0, 1.0)));
        let unit = || eye(DType::F64, 9);
        let matrices = [
            regular() * arange(0, 9, 1).ne(4).cast(DType::F64),
            regular().slice((.., ..2)).matmul(regular().slice(..2)),
            0.0 * unit(),
            unit(),
            unit().slice(stride(.., -1)),
            unit() * 0.0 + 1.0,
            select(unit().gt(0.0), f64::NAN, regular()),
        ];
        let calls = matrices.map(|it| vec![it.eval().unwrap()]);
        self.add("any matrix", function(of_any), Math::Default, calls.to_vec(), Tolerance::Within(1e-11));
        let without_a_solution = function(|a| vec![a.inv(), a.slogdet().0, a.slogdet().1, a.solve_upper(a)]);
        let exactly_singular = [0, 2, 4, 6].map(|it| calls[it].clone()).to_vec();
        self.add("no solution", without_a_solution, Math::Default, exactly_singular, Tolerance::Within(1e-11));
    }

    fn add_random_programs(&mut self) {
        for (seed, function, inputs, math) in differentiated_programs("EGRAD_PROGRAMS", RANDOM_PROGRAMS) {
            let epsilon = if function.to_string().contains("f32") { f32::EPSILON.into() } else { f64::EPSILON };
            self.add(&format!("seed {seed}"), function, math, vec![inputs], Tolerance::Within(epsilon.powf(0.55)));
        }
    }
}
