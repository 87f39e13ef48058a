//! Small programs written by hand, each with one fault that the verifier, the interpreter or poisoned memory must show.

use super::interpret::apply;
use super::*;
use crate::data::DType::{Bool, F32, F64, I32, I64};
use crate::data::{Array, DType, Scalar, Type};
use crate::ir::{Binary, Compare, Linalg, Meta, Padding, Unary};
use crate::jit::{Executable, Workspace};
use crate::options::Options;

const X: BufferId = BufferId(0);
const Y: BufferId = BufferId(1);
/// Two buffers in the same scratch memory.
const A: BufferId = BufferId(2);
const B: BufferId = BufferId(3);
const LOCAL: BufferId = BufferId(4);
const LEN: usize = 12;

fn program(steps: Vec<Step>) -> Program {
    let ty = Type::new(F32, [LEN]);
    let places = [Place::Input(0), Place::Output(0), Place::Scratch(0), Place::Scratch(0), Place::Local(0)];
    let buffer = |(name, place): (&str, _)| Buffer { name: Some(name.to_owned()), ty: ty.clone(), place };
    let site = |len| Site { need: Need::IndexBelow(len), op: "gather", operands: Vec::new(), meta: Meta::default() };
    Program {
        labels: Vec::new(),
        counters: Default::default(),
        steps,
        buffers: ["x", "y", "a", "b", "local"].into_iter().zip(places).map(buffer).collect(),
        inputs: vec![ty.clone()],
        outputs: vec![ty.clone()],
        constants: Vec::new(),
        sites: vec![site(LEN), site(LEN + 1)],
        scratch_bytes: ty.bytes(),
        local_bytes: ty.bytes(),
    }
}

fn kernel(tasks: usize, body: Vec<Stmt>) -> Step {
    Step::Kernel(Kernel { tasks, body, finish: Vec::new(), scopes: Vec::new() })
}

fn over(axis: usize, extent: Extent) -> Loop {
    Loop { var: Var::axis(axis), extent, step: 1 }
}

fn simd(len: usize, insts: Vec<Inst>) -> Stmt {
    Stmt::Lanes(Some(over(0, Extent::fixed(len))), insts)
}

/// `buffer[constant + a*task + b*i0 + c*i1]`
fn at(buffer: BufferId, constant: i64, coefficients: [i64; 3]) -> Address {
    let terms = [Var::TASK, Var::axis(0), Var::axis(1)].into_iter().zip(coefficients);
    let start = Affine { constant, ..Affine::default() };
    Address::new(buffer, terms.fold(start, |sum, (var, factor)| sum + Affine::from(var) * factor))
}

fn each(buffer: BufferId) -> Address {
    at(buffer, 0, [0, 1, 0])
}

fn copy(from: Address, to: Address) -> Vec<Inst> {
    vec![Inst::Load(F32, from), Inst::Store(to, Reg(0))]
}

fn op(dtype: DType, operation: Operation, args: &[u32]) -> Inst {
    Inst::Apply(dtype, operation, args.iter().copied().map(Reg).collect())
}

/// What the verifier says of the first kernel.
fn verdict(step: Step) -> String {
    let verified = program(vec![step]).verify();
    verified.map_or_else(|error| error.to_string().replacen("invalid kernel 0: ", "", 1), |()| "valid".to_owned())
}

fn verdict_after_load(rest: &[Inst]) -> String {
    verdict(kernel(1, vec![simd(LEN, [&[Inst::Load(F32, each(X))], rest].concat())]))
}

#[test]
fn an_error_names_the_kernel_and_quotes_the_instruction() {
    let shifted = |by| kernel(1, vec![simd(LEN, copy(at(X, by, [0, 1, 0]), each(Y)))]);
    let error = program(vec![shifted(0), shifted(1)]).verify().unwrap_err();
    assert_eq!(error.to_string(), "invalid kernel 1: `r0 = x[1 + i0]`: it reaches element 12 of f32[12]");
}

#[test]
fn instructions_are_checked() {
    let (store, add) = (Inst::Store(each(Y), Reg(0)), Operation::Binary(Binary::Add));
    for (insts, wanted) in [
        (vec![op(F32, add, &[0, 1])], "`r1 = add(r0, r1)`: r1 is not defined before it"),
        (vec![store, op(F32, add, &[0, 1])], "`r2 = add(r0, r1)`: r1 is not defined before it"),
        (vec![op(F64, add, &[0, 0])], "`r1 = add(r0, r0)`: add does not give f64 from (f32, f32)"),
        (vec![Inst::Index(Var::TILE.into())], "`r1 = tile`: tile is not in scope"),
        (vec![Inst::Load(F32, at(X, 0, [0, 0, 1]))], "`r1 = x[i1]`: i1 is not in scope"),
        (vec![Inst::Load(F64, each(X))], "`r1 = x[i0]`: the value is f64, but the buffer is f32[12]"),
        (vec![Inst::Load(F32, at(X, 10, [0, -1, 0]))], "`r1 = x[10 - i0]`: it reaches element -1 of f32[12]"),
        (vec![Inst::Load(F32, each(BufferId(9)))], "`r1 = %9[i0]`: there is no %9"),
        (vec![Inst::Store(each(X), Reg(0))], "`x[i0] = r0`: x is read-only"),
        (vec![Inst::Accumulate(Binary::Sub, each(Y), Reg(0))], "`y[i0] sub= r0`: sub is no reduction of f32"),
        (
            vec![Inst::Reduce(Binary::Add, each(Y), Reg(0))],
            "`y[i0] = reduce add(r0)`: its result moves with the loop that it reduces",
        ),
    ] {
        assert_eq!(verdict_after_load(&insts), wanted);
    }
}

#[test]
fn each_operation_has_its_dtypes() {
    let is_valid = |operation, args: &[DType], result| {
        let mut insts: Vec<_> = args.iter().map(|&dtype| Inst::Literal(Scalar::new(dtype, 1))).collect();
        insts.push(op(result, operation, &Vec::from_iter(0..args.len() as u32)));
        verdict(kernel(1, vec![Stmt::Lanes(None, insts)])) == "valid"
    };
    // The operands and the result that are right, and then some that are wrong.
    type Signature = (&'static [DType], DType);
    let rows: [(_, [Signature; 2]); 11] = [
        (Operation::Unary(Unary::Sqrt), [(&[F32], F32), (&[I32], I32)]),
        (Operation::Binary(Binary::Xor), [(&[I64, I64], I64), (&[F64, F64], F64)]),
        (Operation::Compare(Compare::Less), [(&[F32, F32], Bool), (&[F32, F64], Bool)]),
        (Operation::Select, [(&[Bool, I32, I32], I32), (&[I32, I32, I32], I32)]),
        (Operation::Cast, [(&[F32], I64), (&[Bool], I64)]),
        (Operation::MulAdd, [(&[F64, F64, F64], F64), (&[F64, F64], F64)]),
        (Operation::Reinterpret, [(&[F32], I32), (&[F32], I64)]),
        (Operation::ShiftLeft(52), [(&[I64], I64), (&[I32], I32)]),
        (Operation::ShiftRight(1), [(&[I32], I32), (&[F32], F32)]),
        (Operation::Rare(Routine::Binary(Binary::Pow)), [(&[Bool, F32, F32, F32], F32), (&[Bool, F32, F32], F32)]),
        (Operation::Check(SiteId(0), Need::IndexBelow(LEN)), [(&[I64, I64], I64), (&[I32, I32], I32)]),
    ];
    for (operation, cases) in rows {
        assert_eq!(cases.map(|(args, result)| is_valid(operation, args, result)), [true, false], "{operation}");
    }
}

#[test]
fn an_indirect_index_is_checked_against_its_axis() {
    let gather = |site, len, index| {
        let check = op(I64, Operation::Check(SiteId(site), Need::IndexBelow(len)), &[1, 1]);
        let load = Inst::Load(F32, Address { indirect: Some((Reg(index), 1)), ..at(X, 0, [0; 3]) });
        verdict_after_load(&[op(I64, Operation::Cast, &[0]), check, load])
    };
    assert_eq!(gather(0, LEN, 2), "valid");
    assert_eq!(gather(0, LEN, 1), "`r3 = x[0 + 1*r1]`: the index r1 is not checked");
    assert_eq!(gather(1, LEN + 1, 2), "`r3 = x[0 + 1*r2]`: it reaches element 12 of f32[12]");
    assert_eq!(gather(1, LEN, 2), "`r2 = check_below_12(r1, r1)`: the program has no such check");
}

#[test]
fn loops_are_checked() {
    let tiled = |end, extent| {
        let lanes = Stmt::Lanes(Some(over(0, extent)), copy(at(X, 0, [0, 1, 1]), at(Y, 0, [0, 1, 1])));
        verdict(kernel(1, vec![Stmt::Loop(Loop { step: 5, ..over(1, Extent::fixed(end)) }, vec![lanes])]))
    };
    let tile = Extent::fixed(LEN).piece(&Var::axis(1).into(), 5);
    assert_eq!(tiled(LEN, tile.clone()), "valid");
    assert_eq!(tiled(LEN, Extent::fixed(5)), "`r0 = x[i0 + i1]`: it reaches element 14 of f32[12]");
    assert_eq!(tiled(16, tile.clone()), "`for i0 in 0..min(5, 12 - i1)`: it may be empty");
    assert!(tiled(LEN, Extent { granule: 5, ..tile.clone() }).ends_with("its extent may not be a multiple of 5"));

    let alone = |stmt| verdict(kernel(1, vec![stmt]));
    let stepping = |step| Loop { step, ..over(0, Extent::fixed(LEN)) };
    assert!(alone(Stmt::Loop(over(0, tile), Vec::new())).ends_with("i1 is not in scope"));
    assert!(alone(Stmt::Loop(stepping(1), vec![simd(1, Vec::new())])).ends_with("has the same variable"));
    assert!(alone(Stmt::Loop(stepping(0), Vec::new())).ends_with("its step is zero"));
    assert!(alone(Stmt::Lanes(Some(stepping(2)), Vec::new())).ends_with("has a step"));

    let ahead = |by| vec![Stmt::Lanes(None, vec![Inst::Load(F32, at(X, by, [0, 1, 0]))])];
    let jammed = |a, b| alone(Stmt::Jammed { over: stepping(4), unrolled: ahead(a), remainder: ahead(b) });
    assert_eq!(jammed(3, 0), "valid");
    assert!(jammed(4, 0).contains("x[4 + i0]") && jammed(3, 1).contains("x[1 + i0]"));
}

#[test]
fn tasks_touch_no_element_that_another_writes() {
    // Two tasks, each with two rows of three elements.
    let tasks = |insts| verdict(kernel(2, vec![Stmt::Loop(over(1, Extent::fixed(2)), vec![simd(3, insts)])]));
    let (by_rows, by_columns) = (at(Y, 0, [6, 1, 3]), at(Y, 0, [3, 1, 6]));
    for address in [by_rows.clone(), by_columns.clone(), at(Y, 0, [1, 2, 6]), each(LOCAL)] {
        assert_eq!(tasks(copy(address.clone(), address)), "valid");
    }
    for coefficients in [[0, 1, 3], [5, 1, 3], [2, 1, 6], [3, 1, 5]] {
        assert!(tasks(copy(each(X), at(Y, 0, coefficients))).contains("another task"), "{coefficients:?}");
    }
    assert_eq!(
        tasks(copy(by_columns, by_rows)),
        "`y[6*task + i0 + 3*i1] = r0`: another task may touch the same element in `r0 = y[3*task + i0 + 6*i1]`"
    );
    assert!(tasks(copy(at(Y, 1, [3, 1, 0]), at(Y, 0, [3, 1, 0]))).contains("another task"));
    assert_eq!(tasks(copy(at(Y, 6, [0, 1, 3]), at(Y, 0, [3, 1, 0]))), "valid");
}

#[test]
fn buffers_and_calls_into_the_runtime_are_checked() {
    let mut cramped = program(vec![kernel(1, vec![simd(1, copy(each(X), each(A)))])]);
    cramped.scratch_bytes -= 1;
    assert!(cramped.verify().unwrap_err().to_string().ends_with("a does not fit its memory"));

    let border = |buffer, before| verdict(Step::Border(buffer, vec![Padding { before, ..Padding::default() }]));
    assert_eq!([border(Y, 1), border(Y, 13)], ["valid", "the padding does not fit f32[12]"]);
    assert_eq!(border(LOCAL, 1), "local is local to a task");

    let library = Library { op: crate::ir::Op::Linalg(Linalg::Det), operands: vec![A], results: vec![Y], tasks: 1 };
    let mut determinant = program(vec![Step::Library(library)]);
    determinant.buffers[A.0 as usize].ty = Type::new(F32, [3, 3]);
    assert!(determinant.verify().unwrap_err().to_string().ends_with("the result is f32[12], not f32[]"));

    let flow = Flow { is_loop: false, test: Vec::new(), flag: X, bodies: Default::default() };
    assert_eq!(verdict(Step::Flow(Box::new(flow))), "a condition is f32[12], not one bool");
}

#[test]
fn products_are_checked() {
    let product = |tasks, dtype, rows, column_stride| {
        let [rows, columns, terms] = [(0, rows), (1, 3), (2, 1)].map(|(axis, len)| over(axis, Extent::fixed(len)));
        let [left, right, result] = [at(X, 0, [0, 1, 0]), at(X, 0, [0, 0, column_stride]), at(Y, 0, [0, 3, 1])];
        let product = Product { dtype, rows, columns, terms: vec![terms], left, right, result, accumulates: false };
        verdict(kernel(tasks, vec![Stmt::Product(Box::new(product))]))
    };
    assert_eq!(product(1, F32, 4, 1), "valid");
    assert_eq!(
        product(1, F32, 5, 1),
        "`tiles i0 in 0..5, i1 in 0..3: y[3*i0 + i1] = sum of x[i0] * x[i1] for i2 in 0..1`: it reaches element 14 of f32[12]"
    );
    assert!(product(1, F64, 4, 1).ends_with("the value is f64, but the buffer is f32[12]"));
    assert!(product(1, F32, 4, 2).ends_with("its strides are not those of a matrix product"));
    assert!(product(2, F32, 4, 1).contains("another task"));
}

#[test]
fn the_interpreter_reads_only_what_was_written() {
    let x = [Array::from(Vec::from_iter((0..LEN).map(|i| i as f32)))];
    let run = |copies: &[(BufferId, BufferId, usize)]| {
        let step = |&(from, to, len): &(_, _, _)| kernel(1, vec![simd(len, copy(each(from), each(to)))]);
        program(copies.iter().map(step).collect()).interpret(&x).map_err(|error| error.to_string())
    };
    assert_eq!(run(&[(X, A, LEN), (A, Y, LEN)]).unwrap(), x);
    assert_eq!(run(&[(X, Y, 11)]).unwrap_err(), "y[11] was never written");
    assert_eq!(run(&[(X, A, 11), (A, Y, LEN)]).unwrap_err(), "`r0 = a[i0]`: a[11] was never written");
    assert_eq!(
        run(&[(X, A, LEN), (X, B, 1), (A, Y, LEN)]).unwrap_err(),
        "`r0 = a[i0]`: the memory of a[0] has been reused"
    );
    assert!(run(&[(X, LOCAL, LEN), (LOCAL, Y, LEN)]).unwrap_err().ends_with("local[0] has been reused"));
}

#[test]
fn the_interpreter_knows_the_operations_on_bits() {
    use Scalar as S;
    let rare = Operation::Rare(Routine::Binary(Binary::Pow));
    let rows: [(_, &[Scalar], _); 10] = [
        (Operation::Reinterpret, &[S::F32(-2.0)], S::I32(-0x4000_0000)),
        (Operation::Reinterpret, &[S::I32(-0x4000_0000)], S::F32(-2.0)),
        (Operation::Reinterpret, &[S::I64(1023 << 52)], S::F64(1.0)),
        (Operation::ShiftLeft(31), &[S::I32(3)], S::I32(i32::MIN)),
        (Operation::ShiftRight(28), &[S::I32(-1)], S::I32(15)),
        (Operation::ShiftRight(60), &[S::I64(-1)], S::I64(15)),
        (Operation::Binary(Binary::Xor), &[S::I32(-1), S::I32(5)], S::I32(-6)),
        (rare, &[S::Bool(false), S::F64(7.0), S::F64(2.0), S::F64(3.0)], S::F64(7.0)),
        (rare, &[S::Bool(true), S::F64(7.0), S::F64(2.0), S::F64(3.0)], S::F64(8.0)),
        (Operation::Rare(Routine::Unary(Unary::Cos)), &[S::Bool(true), S::F32(7.0), S::F32(0.0)], S::F32(1.0)),
    ];
    for (operation, args, wanted) in rows {
        assert_eq!(apply(wanted.dtype(), operation, args).unwrap(), wanted, "{operation}");
    }
}

#[test]
fn compiled_code_that_reads_too_early_finds_poison() {
    for unwritten in [A, LOCAL] {
        let program = program(vec![kernel(1, vec![simd(LEN, copy(each(unwritten), each(Y)))])]);
        let mut workspace = Workspace::new(Executable::new(program, &Options::new()).unwrap().into());
        let found = workspace.call_allocating(&[Array::from([0f32; LEN])]).unwrap();
        assert!(found[0].scalars().all(|value| value.to::<f32>().is_nan()));
    }
}
