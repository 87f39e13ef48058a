//! A runner's calls do not allocate, a session's copy no variable, a record's length is not trusted, and nothing leaks. It
//! counts the allocations of every thread, so it runs without the test harness, whose own thread allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use egrad::prelude::*;

struct Counting;

static ALLOCATED_BYTES: AtomicUsize = AtomicUsize::new(0);
static FREED_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it hands every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated_by(work: impl FnOnce()) -> usize {
    let before = ALLOCATED_BYTES.load(Ordering::Relaxed);
    work();
    ALLOCATED_BYTES.load(Ordering::Relaxed) - before
}

fn main() -> egrad::Result<()> {
    a_runner_does_not_allocate()?;
    #[cfg(feature = "tensorflow")]
    a_false_length_allocates_little()?;
    updates_copy_no_variable()?;
    shapes_share_constants_and_few_keep_scratch()?;
    long_use_keeps_memory_flat();
    Ok(())
}

/// The bytes on the heap, and where the system tells, the number of mappings and the resident KiB.
fn footprint() -> [usize; 3] {
    let read = |file| std::fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
    let resident = read("status").split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    let mappings = read("maps").lines().count();
    [ALLOCATED_BYTES.load(Ordering::Relaxed) - FREED_BYTES.load(Ordering::Relaxed), mappings, resident.unwrap_or(0)]
}

fn shapes_share_constants_and_few_keep_scratch() -> egrad::Result<()> {
    const LEN: usize = 1 << 18;
    let weights = Array::from((0..LEN).map(|i| i as f32).collect::<Vec<_>>());
    let model = jit(move |x: Tensor| (constant(weights.clone()) * x.sum()).cumsum_over(0).max());
    let mut heap = Vec::new();
    for len in 1..=12 {
        assert_eq!(model.call(Array::from(vec![0f32; len]))?, Array::from(0f32));
        heap.push(footprint()[0]);
    }
    // Each shape has at least one such array of scratch, and would have another of weights.
    assert!(heap[3] - heap[0] > 3 * LEN * size_of::<f32>() && heap[11] - heap[3] < LEN * size_of::<f32>(), "{heap:?}");
    Ok(())
}

/// `EGRAD_SOAK=1 cargo test --release --test allocation` runs these in full, and not a fiftieth of them.
fn long_use_keeps_memory_flat() {
    let stays_flat = |name: &str, rounds: usize, round: &dyn Fn(usize)| {
        let rounds = rounds / if std::env::var_os("EGRAD_SOAK").is_some() { 1 } else { 50 };
        (0..rounds / 2).for_each(round);
        let before = footprint();
        (rounds / 2..rounds).for_each(round);
        let after = footprint();
        println!("{rounds} {name}: heap bytes, mappings and resident KiB went from {before:?} halfway to {after:?}");
        assert!(after[0] <= before[0] + 8192 && after[1] <= before[1] + 4 && after[2] <= before[2] + 1024);
    };
    stays_flat("compilations", 50_000, &|round| {
        let slope = jit(grad(move |x: Tensor| x.sin() * (round as f64 + 0.5)));
        assert_eq!(slope.call(0.0).unwrap(), Array::from(round as f64 + 0.5));
    });
    let sum = jit(Tensor::sum);
    stays_flat("shapes", 10_000, &|round| {
        let shape = [100 + round % 100, 100 + round / 100];
        assert_eq!(sum.call(Array::zeros(DType::I32, shape).unwrap()).unwrap(), Array::from(0));
    });
    stays_flat("evals", 1_000_000, &|round| {
        egrad::reset_default_graph();
        assert_eq!(
            (constant(round as i64) * 2).named(&format!("y{round}")).eval().unwrap(),
            Array::from(2 * round as i64)
        );
    });
}

/// The length has the right checksum, and 100 MiB follow it: the data of no record, or a part of it.
#[cfg(feature = "tensorflow")]
fn a_false_length_allocates_little() -> egrad::Result<()> {
    use std::io::Write;

    for len in [90u64 << 20, 1 << 40, u64::MAX] {
        let (mut file, len) = (tempfile::NamedTempFile::new()?, len.to_le_bytes());
        let checksum = crc32c::crc32c(&len).rotate_right(15).wrapping_add(0xa282_ead8);
        file.write_all(&[&len[..], &checksum.to_le_bytes()].concat())?;
        file.as_file().set_len(100 << 20)?;
        let mut reader = egrad::tfrecord::RecordReader::open(&file)?;
        let bytes = bytes_allocated_by(|| assert!(!reader.next().unwrap().unwrap_err().to_string().contains("length")));
        assert!(bytes < 1 << 20, "{bytes}");
    }
    Ok(())
}

fn updates_copy_no_variable() -> egrad::Result<()> {
    const LEN: usize = 1 << 20;
    let w = Variable::new("w", vec![1f32; LEN]);
    let (increment, train) = (w.assign_add(1), Adam::new(0.1).minimize(w.read().square().sum()));
    let mut session = Session::new(&default_graph());
    let mut steps = || {
        for _ in 0..3 {
            session.run(&train).unwrap();
            assert_eq!(session.run(increment).unwrap(), session.run(w).unwrap());
        }
    };
    // Each variable gets its two buffers in the first steps.
    assert!(bytes_allocated_by(&mut steps) > LEN);
    assert!(bytes_allocated_by(&mut steps) < LEN / 10);
    Ok(())
}

fn a_runner_does_not_allocate() -> egrad::Result<()> {
    // The larger size runs on threads.
    for rows in [5, 20_000] {
        let compiled = trace(|| {
            let (x, w) = (input("x", DType::F32, [rows, 8]), input("w", DType::F32, [8]));
            let picked = (x.tanh() * w).softmax(-1).gather(input("columns", DType::I32, [2]), 1);
            let loss = picked.pad([(1, 0), (0, 0)]).cumsum_over(0).sum() + x.matmul(w).pow(w.slice(0)).mean();
            let loss = loss + fold(w, x.slice(..4), |w, _| (x * w).sin().mean_over(0)).sum();
            (loss, loss.grad((x, w)))
        })?
        .compile_with(&Options::new().threads(2))?;
        let (x, w) = (Array::new([rows, 8], vec![0.25f32; rows * 8])?, [0.5f32; 8]);
        let (mut loss, mut dx, mut dw) = (0.0f32, vec![0.0f32; rows * 8], Array::zeros(DType::F32, [8])?);
        let mut runner = compiled.runner();

        let calls = || {
            for _ in 0..10 {
                runner.call_into(&[&x, &w, &[1, 6]], &mut [&mut loss, &mut dx, &mut dw]).unwrap();
            }
        };
        assert_eq!(bytes_allocated_by(calls), 0);

        let mut allocated = Vec::new();
        assert!(bytes_allocated_by(|| allocated = compiled.call(&[x, w.into(), [1, 6].into()]).unwrap()) > 0);
        assert_eq!(allocated, [loss.into(), Array::new([rows, 8], dx)?, dw]);
    }
    Ok(())
}
