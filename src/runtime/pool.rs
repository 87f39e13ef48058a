//! The threads that help with large kernels.
//!
//! This is not rayon because a runner's calls must not allocate, and rayon's queue for work from outside its pool
//! allocates a block every 63 jobs. The caller takes tasks too, so a late helper only means less help.
//!
//! Each caller posts its job on a board, and an idle helper joins the oldest job that has a seat left.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

/// How long a helper looks for the next kernel before it sleeps. Waking takes longer than many kernels do.
const SPINS: usize = 2000;

/// Helpers live as long as the process, so a wild request does not get all it asks for.
const MAX_THREADS_A_CORE: usize = 4;

/// When this many callers are waiting for helpers, the next one works alone.
const MAX_OPEN_JOBS: usize = 64;

/// One call of [`for_each`]. It lives on the caller's stack.
struct Job<'a> {
    task: &'a (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    /// The first task that no thread has taken.
    next: AtomicUsize,
    /// How many helpers are working on the job.
    busy: AtomicUsize,
    /// The payload of the first task that panicked.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// Runs tasks until none is left. It does not unwind: a panic is kept for the caller, and cancels the other tasks.
    fn work(&self, seat: usize) {
        let numbers = std::iter::repeat_with(|| self.next.fetch_add(1, Ordering::Relaxed));
        let run = || numbers.take_while(|&number| number < self.tasks).for_each(|number| (self.task)(number, seat));
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(run)) {
            self.next.store(self.tasks, Ordering::Relaxed);
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }
}

/// A job that more helpers may join.
struct Posting {
    job: &'static Job<'static>,
    seats: usize,
}

struct Board {
    /// Oldest first. Only [`prepare`] makes it grow, so that posting does not allocate.
    open: Vec<Posting>,
    helpers: usize,
}

static BOARD: Mutex<Board> = Mutex::new(Board { open: Vec::new(), helpers: 0 });
static POSTED: Condvar = Condvar::new();
/// The number of open jobs, for helpers to watch without the lock.
static OPEN: AtomicUsize = AtomicUsize::new(0);

impl Board {
    /// Returns `false` if the board is full, or if there are no helpers.
    fn post(&mut self, posting: Posting) -> bool {
        let has_room = self.open.len() < self.open.capacity();
        if has_room {
            self.open.push(posting);
            OPEN.store(self.open.len(), Ordering::Relaxed);
        }
        has_room
    }

    fn withdraw(&mut self, job: &Job<'_>) {
        self.open.retain(|posting| !std::ptr::addr_eq(posting.job, job));
        OPEN.store(self.open.len(), Ordering::Relaxed);
    }

    /// Takes a seat in the oldest open job.
    fn join(&mut self) -> (&'static Job<'static>, usize) {
        let Posting { job, seats: seat } = self.open[0];
        job.busy.fetch_add(1, Ordering::Relaxed);
        self.open[0].seats -= 1;
        if seat == 1 {
            self.withdraw(job);
        }
        (job, seat)
    }
}

pub(crate) static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts helpers until `threads` can work together, or the system refuses.
pub(crate) fn prepare(threads: usize) {
    let mut board = board();
    while board.helpers + 1 < threads.min(MAX_THREADS_A_CORE * *CORES) {
        let open = board.open.len();
        board.open.reserve(MAX_OPEN_JOBS.saturating_sub(open));
        let (started, has_started) = std::sync::mpsc::channel::<()>();
        let helper = move || {
            drop(started);
            help();
        };
        if thread::Builder::new().name("egrad".into()).spawn(helper).is_err() {
            return;
        }
        // A thread allocates while it starts, which should not happen during a call.
        let _ = has_started.recv();
        board.helpers += 1;
    }
}

/// Runs `task` for each number below `tasks`, on at most `threads` threads, and returns when all are done.
/// Its second argument is the thread's seat: a number below `threads` that no other has meanwhile.
/// If a task panics, on whichever thread, then so does this call.
pub(crate) fn for_each(tasks: usize, threads: usize, task: &(dyn Fn(usize, usize) + Sync)) {
    if threads.min(tasks) <= 1 {
        return (0..tasks).for_each(|number| task(number, 0));
    }
    let job = Job { task, tasks, next: AtomicUsize::new(0), busy: AtomicUsize::new(0), panic: Mutex::new(None) };
    // SAFETY: nothing below unwinds or returns until the job is off the board and every helper has left it.
    let shared = unsafe { std::mem::transmute::<&Job<'_>, &'static Job<'static>>(&job) };
    if board().post(Posting { job: shared, seats: threads.min(tasks) - 1 }) {
        POSTED.notify_all();
    }
    job.work(0);
    board().withdraw(&job);
    while job.busy.load(Ordering::Acquire) > 0 {
        thread::yield_now();
    }
    if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        panic::resume_unwind(payload);
    }
}

/// As [`for_each`], with an item for each task.
pub(crate) fn for_each_item<I: ExactSizeIterator + Send>(items: I, threads: usize, task: impl Fn(I::Item) + Sync) {
    let (tasks, items) = (items.len(), Mutex::new(items));
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    for_each(tasks, threads, &|_, _| next().into_iter().for_each(&task));
}

fn help() {
    loop {
        (0..SPINS).take_while(|_| OPEN.load(Ordering::Relaxed) == 0).for_each(|_| std::hint::spin_loop());
        let waited = POSTED.wait_while(board(), |board| board.open.is_empty());
        let (job, seat) = waited.unwrap_or_else(PoisonError::into_inner).join();
        job.work(seat);
        job.busy.fetch_sub(1, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Returns when this many threads have come to it. It fails where a barrier would hang.
    fn meet(arrived: &(Mutex<usize>, Condvar), threads: usize) {
        let mut count = arrived.0.lock().unwrap();
        *count += 1;
        arrived.1.notify_all();
        let count = *arrived.1.wait_timeout_while(count, Duration::from_secs(60), |count| *count < threads).unwrap().0;
        assert_eq!(count, threads, "too few threads came");
    }

    /// One test, because each part holds helpers while it waits for more.
    #[test]
    fn panics_reach_the_caller_and_two_callers_both_get_helpers() {
        prepare(3);
        // More rounds than there are helpers, so that none may be lost to a panic.
        for guilty in [1, 0].repeat(MAX_THREADS_A_CORE * *CORES) {
            let arrived = Default::default();
            let task = |_, seat| {
                meet(&arrived, 2);
                if seat == guilty {
                    panic::resume_unwind(Box::new(seat));
                }
            };
            let payload = panic::catch_unwind(|| for_each(2, 2, &task)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&guilty));
        }

        let arrived = Default::default();
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| for_each(2, 2, &|_, _| meet(&arrived, 4)));
            }
        });
    }

    #[test]
    fn every_task_runs_once_even_when_callers_compete() {
        prepare(3);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for tasks in 0..200 {
                        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                        for_each(tasks, 3, &|task, _| _ = runs[task].fetch_add(1, Ordering::Relaxed));
                        assert!(runs.iter().all(|runs| runs.load(Ordering::Relaxed) == 1));
                    }
                });
            }
        });
    }
}
