//! Reading a command's SOURCE and its `--at` values.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use egrad::{Array, DType, Function, GraphDef, Port, npy};

use super::output::remark;
use super::{Failure, Result, Source};

/// The value of an input.
struct Given {
    name: String,
    value: Value,
    /// Whether the user named it, and so would want to know if it is not used.
    is_explicit: bool,
}

enum Value {
    /// Its dtype is that of the input that it turns out to be for.
    Typed(String),
    Stored(Array),
}

impl Given {
    /// TensorFlow's `x:0` is `x`.
    fn is_for(&self, input: &Port) -> bool {
        self.name == input.name() || self.name.strip_suffix(":0") == Some(input.name())
    }

    fn array(&self, dtype: DType) -> Result<Array> {
        match &self.value {
            Value::Typed(text) => {
                Array::from_text(text, dtype).map_err(|error| Failure::Failed(format!("--at {}: {error}", self.name)))
            }
            Value::Stored(array) => Ok(array.clone()),
        }
    }

    /// For a formula, whose inputs take their types from here, or a GraphDef, whose open shapes do.
    fn port(&self, dtype: DType) -> Result<Port> {
        let port = |array: &Array| Port::new(&self.name, array.dtype(), array.shape());
        match &self.value {
            Value::Stored(array) => Ok(port(array)),
            Value::Typed(_) => self.array(dtype).map(|array| port(&array)),
        }
    }
}

enum Content {
    /// A formula or graph text.
    Text(String),
    GraphDef(Vec<u8>),
}

/// A source as it was read, before `--fetch` and the derivatives.
pub struct Loaded {
    pub function: Function,
    given: Vec<Given>,
}

impl Source {
    pub fn load(&self) -> Result<Loaded> {
        let given = self.given()?;
        let (content, file) = self.read()?;
        let ports = given.iter().map(|given| given.port(self.dtype())).collect::<Result<Vec<_>>>()?;
        let function = match content {
            Content::Text(text) => {
                // What a derivative is by is a variable, even if it is called `E` or `Pi`.
                let variables = self.derivatives().map(|name| Port::new(name, self.dtype(), []));
                Function::from_text(&text, self.dtype(), &ports.into_iter().chain(variables).collect::<Vec<_>>())
            }
            Content::GraphDef(bytes) => GraphDef::from_bytes(&bytes).and_then(|graph| self.import(&graph, &ports)),
        };
        let function = function.map_err(|error| {
            Failure::Failed(file.map_or_else(|| error.to_string(), |file| format!("{file}: {error}")))
        })?;
        if function.outputs().is_empty() && self.fetch.is_empty() {
            return Err(Failure::Failed("the source has no results; name a tensor with --fetch".to_owned()));
        }
        let inputs = function.inputs();
        for given in given.iter().filter(|given| given.is_explicit && !inputs.iter().any(|it| given.is_for(it))) {
            remark(format_args!("warning: --at gives `{}`, which is not an input", given.name));
        }
        Ok(Loaded { function, given })
    }

    /// The part of a GraphDef that the options need. What a derivative is by has to be in it, even if no result reads it.
    fn import(&self, graph: &GraphDef, ports: &[Port]) -> egrad::Result<Function> {
        let has = |name: &str| graph.contains(name);
        // A name that the file lacks may be that of a part of one of its nodes, or of a derivative.
        let is_in_graph =
            |name: &&String| has(name) || !self.has_derivatives() || name.rsplit_once('/').is_some_and(|it| has(it.0));
        let results: Vec<_> = self.fetch.iter().filter(is_in_graph).cloned().collect();
        let results = if results.is_empty() { graph.outputs() } else { results };
        let owner = |name: &String| {
            name.rsplit_once('/').filter(|it| !has(name) && has(it.0)).map_or(name.clone(), |it| it.0.to_owned())
        };
        graph.to_function(results.iter().chain(self.derivatives()).map(owner), ports)?.fetch(&results)
    }

    /// The names that derivatives are by.
    fn derivatives(&self) -> impl Iterator<Item = &String> {
        [&self.wrt, &self.grad, &self.jacobian, &self.hessian].into_iter().flatten()
    }

    pub fn has_derivatives(&self) -> bool {
        self.derivatives().next().is_some()
    }

    /// The function with the results that the options ask for. Fetched parts of the derivatives come last.
    pub fn results(&self, function: &Function) -> Result<Function> {
        let is_late = |name: &&String| self.has_derivatives() && function.fetch([name]).is_err();
        let (late, early): (Vec<_>, Vec<_>) = self.fetch.iter().partition(is_late);
        let mut function = if early.is_empty() { function.clone() } else { function.fetch(early)? };
        for name in &self.wrt {
            function = function.derivative(name)?;
        }
        if !self.grad.is_empty() {
            function = function.with_gradients(&self.grad)?;
        }
        if !self.jacobian.is_empty() || !self.hessian.is_empty() {
            function = function.with_jacobians(&self.jacobian)?.with_hessians(&self.hessian)?;
        }
        if late.is_empty() {
            return Ok(function);
        }
        let results: Vec<_> = function.outputs().iter().map(|port| port.name().to_owned()).collect();
        Ok(function.fetch(results.iter().chain(late.into_iter().filter(|name| !results.contains(name))))?)
    }

    /// The source, and the file that it came from.
    fn read(&self) -> Result<(Content, Option<&str>)> {
        let path = Path::new(&self.text);
        let (bytes, file) = if self.text == "-" {
            let mut bytes = Vec::new();
            (io::stdin().read_to_end(&mut bytes).map(|_| bytes), "standard input")
        } else if path.exists() && !path.is_dir() || is_file_name(&self.text) {
            (fs::read(path), self.text.as_str())
        } else if self.text.strip_prefix("--").is_some_and(|rest| {
            rest.len() > 2 && !rest.starts_with('-') && rest.chars().all(|c| c.is_alphabetic() || c == '-')
        }) {
            return Err(Failure::WrongCall(format!("`{}` is not an option of this command; see --help", self.text)));
        } else {
            return Ok((Content::Text(self.text.clone()), None));
        };
        let bytes = bytes.map_err(|cause| unreadable(file, cause))?;
        if GraphDef::recognizes(&bytes) {
            return Ok((Content::GraphDef(bytes), Some(file)));
        }
        let text =
            decode(bytes).ok_or_else(|| unreadable(file, "it is not a GraphDef, nor text in UTF-8 or UTF-16"))?;
        let is_graph_def = GraphDef::recognizes(text.as_bytes());
        Ok((if is_graph_def { Content::GraphDef(text.into_bytes()) } else { Content::Text(text) }, Some(file)))
    }

    fn given(&self) -> Result<Vec<Given>> {
        let mut all: Vec<Given> = Vec::new();
        for argument in &self.at {
            for given in parse_at(argument)? {
                match all.iter().position(|earlier| earlier.name == given.name) {
                    None => all.push(given),
                    Some(position) if all[position].is_explicit == given.is_explicit => {
                        return Err(Failure::WrongCall(format!("--at gives `{}` twice", given.name)));
                    }
                    // A value given by name overrides one from an archive.
                    Some(position) if given.is_explicit => all[position] = given,
                    Some(_) => {}
                }
            }
        }
        Ok(all)
    }
}

impl Loaded {
    /// An array for each input of `function`.
    pub fn arguments(&self, function: &Function) -> Result<Vec<Array>> {
        let inputs = function.inputs();
        let given = |port: &Port| self.given.iter().find(|given| given.is_for(port));
        let missing: Vec<_> = inputs.iter().filter(|port| given(port).is_none()).collect();
        if let Some(first) = missing.first() {
            let names = missing.iter().map(|port| format!("`{}`", port.name())).collect::<Vec<_>>().join(", ");
            return Err(Failure::Failed(format!("no value for {names}; give one with --at {}=VALUE", first.name())));
        }
        inputs.iter().filter_map(|port| Some(given(port)?.array(port.dtype()))).collect()
    }
}

fn parse_at(argument: &str) -> Result<Vec<Given>> {
    let Some((name, text)) = argument.split_once('=').filter(|_| !Path::new(argument).is_file()) else {
        if !Path::new(argument).exists() && !is_file_name(argument) {
            return Err(Failure::WrongCall(format!("--at takes NAME=VALUE or FILE.npz, not `{argument}`")));
        }
        let (file, is_array) = open(argument)?;
        if is_array {
            return Err(Failure::WrongCall(format!(
                "{argument} holds one array, which needs a name: --at NAME={argument}"
            )));
        }
        let arrays = npy::read_npz_each(file).map_err(|error| unreadable(argument, error))?;
        let given = |(name, array): (String, egrad::Result<Array>)| {
            let array =
                array.inspect_err(|error| remark(format_args!("warning: {argument}: skipping {error}"))).ok()?;
            Some(Given { name, value: Value::Stored(array), is_explicit: false })
        };
        return Ok(arrays.into_iter().filter_map(given).collect());
    };
    let is_file = is_file_name(text) || Array::from_text(text, DType::F64).is_err() && Path::new(text).is_file();
    let value = match is_file {
        true if text.ends_with(".npz") => {
            return Err(Failure::WrongCall(format!("an archive names its own arrays: --at {text}")));
        }
        true => Value::Stored(npy::read(open(text)?.0).map_err(|error| unreadable(text, error))?),
        false => Value::Typed(text.to_owned()),
    };
    Ok(vec![Given { name: name.trim().to_owned(), value, is_explicit: true }])
}

/// Opens a file, and tells whether it starts as a `.npy` file does.
fn open(path: &str) -> Result<(BufReader<File>, bool)> {
    let mut reader = BufReader::new(File::open(path).map_err(|cause| unreadable(path, cause))?);
    let is_array = reader.fill_buf().map_err(|cause| unreadable(path, cause))?.starts_with(b"\x93NUMPY");
    Ok((reader, is_array))
}

/// Whether this can only be meant as a file: no formula ends in a dot and letters, but for a constant: `np.pi`.
fn is_file_name(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(stem, extension)| {
        let is_word = extension.len() > 1 && extension.chars().all(|c| c.is_ascii_alphabetic());
        let follows_number = stem.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with([' ', '(', '+', '*', '^'])
            || stem.parse::<f64>().is_ok();
        let is_constant = Array::from_text(&format!("np.{extension}"), DType::F64).is_ok();
        is_word && !is_constant && !text.contains(['#', '\n']) && (!follows_number || extension.starts_with("np"))
    })
}

/// Text in UTF-8, or in the UTF-16 with a byte-order mark that Windows tools write.
fn decode(bytes: Vec<u8>) -> Option<String> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok()
}

fn unreadable(file: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot read {file}: {cause}"))
}
