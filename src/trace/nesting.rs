//! What is open on a thread: its default graph, the graphs and traces entered since, and the name scope in each.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Arc;

use super::recording::{GraphId, Purpose, Recording};
use crate::error::{Error, Result};
use crate::ir::Scope;

/// One stay in a graph. It belongs to the thread, so that threads can build one graph side by side.
pub(super) struct Frame {
    pub recording: Arc<Recording>,
    pub scope: Scope,
    pub first_mistake: Option<Error>,
    /// A mistake that no handle carries, for the next `eval` or run to report.
    pub unreported: Option<Error>,
    /// While the library records ops of its own for a user's call, the place of that call.
    pub caller: Option<&'static Location<'static>>,
}

impl Frame {
    fn new(recording: Arc<Recording>, scope: Scope) -> Self {
        Self { recording, scope, first_mistake: None, unreported: None, caller: None }
    }

    fn outermost() -> Self {
        Self::new(Recording::new(Purpose::Graph), Scope::default())
    }
}

thread_local! {
    /// The thread's default graph comes first.
    static OPEN: RefCell<Vec<Frame>> = RefCell::new(vec![Frame::outermost()]);
}

/// While the thread ends, another thread-local's destructor may still make tensors. Their graph is gone at once.
pub(super) fn with_open<R>(mut then: impl FnMut(&mut Vec<Frame>) -> R) -> R {
    OPEN.try_with(|open| then(&mut open.borrow_mut())).unwrap_or_else(|_| then(&mut vec![Frame::outermost()]))
}

pub(super) fn with_innermost<R>(mut then: impl FnMut(&mut Frame) -> R) -> R {
    with_open(|open| then(open.last_mut().expect("the thread's default graph stays open")))
}

/// The innermost open graph or trace.
pub(crate) fn current() -> Arc<Recording> {
    with_innermost(|frame| Arc::clone(&frame.recording))
}

/// The innermost open graph, whatever traces are open inside it.
pub(crate) fn current_graph() -> Arc<Recording> {
    with_open(|open| {
        let frame = open.iter().rfind(|frame| frame.recording.purpose == Purpose::Graph).unwrap_or(&open[0]);
        Arc::clone(&frame.recording)
    })
}

pub(crate) fn take_unreported() -> Option<Error> {
    with_innermost(|frame| frame.unreported.take())
}

/// Whether `inner` was entered while `outer` was open.
pub(super) fn encloses(outer: GraphId, inner: GraphId) -> bool {
    with_open(|open| {
        let ids = || open.iter().map(|frame| frame.recording.id);
        ids().skip_while(|&id| id != outer).any(|id| id == inner)
    })
}

/// Runs `body` with `recording` as the innermost graph. Fails with the first mistake that it made.
pub(crate) fn enter<R>(recording: &Arc<Recording>, body: impl FnOnce() -> R) -> Result<R> {
    with_open(|open| {
        let earlier = open.iter().rfind(|frame| frame.recording.id == recording.id);
        let scope = earlier.map(|frame| frame.scope.clone()).unwrap_or_default();
        // The body of a loop that the library records for a user's call is on that call's behalf too.
        let caller = open.last().and_then(|frame| frame.caller).filter(|_| recording.purpose == Purpose::Body);
        open.push(Frame { caller, ..Frame::new(Arc::clone(recording), scope) });
    });
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let frame = with_open(Vec::pop);
    // A panic after a mistake is most likely its consequence, such as an assertion on a poisoned tensor's shape.
    match frame.and_then(|frame| frame.first_mistake) {
        Some(mistake) => Err(mistake),
        None => Ok(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))),
    }
}

/// Runs `body` with `name` added to the scope of the ops that it records. Scopes nest, and group a graph's text.
/// As in TensorFlow, a scope that is opened again gets a suffix: `layer`, `layer_1`.
///
/// ```
/// use egrad::prelude::*;
///
/// let y = name_scope("model", || name_scope("layer", || constant(2.0).exp().named("y")));
/// assert_eq!(y.to_string(), r#"Tensor("model/layer/y:0", shape=(), dtype=float64)"#);
/// ```
pub fn name_scope<R>(name: &str, body: impl FnOnce() -> R) -> R {
    let path = Scope::new(name).parts().collect::<Vec<_>>().join("/");
    let outer = with_innermost(|frame| frame.scope.clone());
    if path.is_empty() {
        return body();
    }
    let unique = current().state().names.reserve(&outer.qualify(&path));
    in_scope(&Scope::new(&unique), body)
}

/// Runs `body` in exactly this scope.
pub(crate) fn in_scope<R>(scope: &Scope, body: impl FnOnce() -> R) -> R {
    struct Restore(Scope);

    impl Drop for Restore {
        fn drop(&mut self) {
            with_innermost(|frame| frame.scope = self.0.clone());
        }
    }

    let _restore = Restore(with_innermost(|frame| std::mem::replace(&mut frame.scope, scope.clone())));
    body()
}

/// Replaces the thread's default graph, which holds the tensors made outside any other, by an empty one.
/// That frees its memory, unless a [`Graph`](crate::Graph) or a session still has it; using one of its tensors is then
/// an error.
pub fn reset_default_graph() {
    with_open(|open| open[0] = Frame::outermost());
}
