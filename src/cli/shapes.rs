//! The shapes that `--shape` gives, for inputs that have no value.

use egrad::{DType, Function, Port};

use super::given::Given;
use super::output::remark;
use super::{Failure, Result};

/// Reads `NAME=2,3`, and also `NAME=[2, 3]`, `NAME=(3,)` and `NAME=2x3`. Without lengths, it is a scalar.
pub fn read(arguments: &[String], given: &[Given], dtype: DType) -> Result<Vec<Port>> {
    let mut ports = Vec::<Port>::new();
    for argument in arguments {
        let wrong = |cause: String| Failure::WrongCall(format!("--shape {argument}: {cause}"));
        let (name, lens) =
            argument.rsplit_once('=').ok_or_else(|| wrong("expected NAME=LENGTHS, as in a=2,3".into()))?;
        let lens =
            lens.trim().trim_matches(['[', ']', '(', ')']).split([',', 'x', '×', ' ']).filter(|len| !len.is_empty());
        let lens = lens.map(|len| len.parse().map_err(|_| wrong(format!("`{len}` is not a length"))));
        let port = Port::new(name.trim(), dtype, lens.collect::<Result<Vec<usize>>>()?);
        if ports.iter().any(|earlier| earlier.name() == port.name()) {
            return Err(wrong(format!("`{}` has a shape already", port.name())));
        }
        if let Some(value) = given.iter().find(|it| it.name == port.name() && it.shape != port.shape()) {
            return Err(wrong(format!("{} has the shape {}", value.description(), value.shape)));
        }
        ports.push(port);
    }
    Ok(ports)
}

/// Graph text has its own shapes, which `--shape` must not contradict.
pub fn check(shapes: &[Port], function: &Function) -> Result<()> {
    let inputs = function.inputs();
    for port in shapes {
        let (name, shape) = (port.name(), port.shape());
        match inputs.iter().find(|input| input.name() == name) {
            None => remark(format_args!("warning: --shape gives `{name}`, which is not an input")),
            Some(input) if input.shape() != shape => {
                let message = format!("--shape gives `{name}` the shape {shape}, but the source has {}", input.shape());
                return Err(Failure::WrongCall(message));
            }
            Some(_) => {}
        }
    }
    Ok(())
}
