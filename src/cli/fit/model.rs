//! The model of a fit, with its parameters, its data and what it should match.

use egrad::levenberg_marquardt::LeastSquares;
use egrad::{Array, DType, Function, Options, Port, Tensor, constant};

use crate::cli::binding::listed;
use crate::cli::files::index_at;
use crate::cli::given::{self, Given};
use crate::cli::inputs::Content;
use crate::cli::words::{Words, folded};
use crate::cli::{Failure, Result, Source, commands};

pub struct Model {
    /// Its only result is the prediction, which is a scalar or has the shape of `measured`.
    pub function: Function,
    /// An array for each input: the data, and the parameters at their starts.
    pub arguments: Vec<Array>,
    /// The inputs that are fitted, in the order of `--start`. The solver sees their elements as one vector.
    pub parameters: Vec<Port>,
    pub measured: Array,
    /// What `--to` calls the measurements.
    pub measured_name: String,
    pub options: Options,
}

impl Model {
    pub fn load(source: &Source, to: &str, starts: &[String]) -> Result<Self> {
        let (content, file) = source.read()?;
        let starts = starts.iter().map(|start| given::start(start)).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = starts.iter().map(|start| start.name.clone()).collect();

        // A table's header is found by the names that are wanted of it, and a quoted name may have spaces.
        let wanted = [content.bytes(), format!("\n\"{to}\" {to}").as_bytes()].concat();
        let mut given = given::read_after(starts, &source.at, &Words::new(&wanted))?;
        let measured = measurements(to, &given)?;
        let (words, words_of_to) = (Words::new(content.bytes()), Words::new(to.as_bytes()));
        given.retain(|it| it.is_start() || words.may_name(&it.name) || !it.is_explicit() || !words_of_to.has(&it.name));

        let loaded = source.bind(&content, file, &words, given)?;
        let function = source.results(&loaded.function)?.prune();
        let parameters = names.iter().map(|name| parameter(&function, name)).collect::<Result<Vec<_>>>()?;
        let advice = |name: &str| format!("fit it with --start {name}=VALUE, or give it with --at");
        let arguments = loaded.arguments_or(&function, advice)?.into_iter().cloned().collect();
        check_prediction(&function, &measured, to)?;
        Ok(Self { function, arguments, parameters, measured, measured_name: to.to_owned(), options: source.options() })
    }

    /// The residuals at these flat positions of the measurements.
    pub fn problem(&self, points: &[usize]) -> Result<LeastSquares> {
        let shape = self.measured.shape();
        let residuals = |all: Tensor, (mut inputs, measured): (Vec<Tensor>, Tensor)| {
            for (port, range) in self.ranges() {
                inputs[self.position(port)] = all.slice(range).reshape(port.shape());
            }
            let residuals = (self.function.apply(&inputs)[0] - measured).reshape(shape.size());
            if points.len() == shape.size() {
                return residuals;
            }
            residuals.gather(constant(points.iter().map(|&point| point as i64).collect::<Vec<_>>()), 0)
        };
        let starts = self.parameters.iter().map(|port| self.arguments[self.position(port)].as_slice::<f64>());
        let start = starts.collect::<egrad::Result<Vec<_>>>()?.concat();
        Ok(LeastSquares::with_data(&start, (&self.arguments, &self.measured), residuals, &self.options)?)
    }

    /// The inputs that are not parameters, with their positions and values.
    pub fn data(&self) -> impl Iterator<Item = (usize, Port, &Array)> {
        let inputs = self.function.inputs().into_iter().zip(&self.arguments).enumerate();
        inputs.map(|(position, (port, array))| (position, port, array)).filter(|it| !self.parameters.contains(&it.1))
    }

    /// The arguments, with these `values` of the parameters.
    pub fn arguments_at(&self, values: &[f64]) -> Result<Vec<Array>> {
        let mut arguments = self.arguments.clone();
        for (port, array) in self.parameters.iter().zip(self.split(values)?) {
            arguments[self.position(port)] = array;
        }
        Ok(arguments)
    }

    /// An array for each parameter, from the solver's vector.
    pub fn split(&self, values: &[f64]) -> Result<Vec<Array>> {
        self.ranges().map(|(port, range)| Ok(Array::new(port.shape(), values[range].to_vec())?)).collect()
    }

    /// A name for each element of the solver's vector: `a`, `b[0]`, `b[1]`.
    pub fn labels(&self) -> Vec<String> {
        let label = |port: &Port, element| match index_at(element, &port.shape()) {
            index if index.is_empty() => port.name().to_owned(),
            index => format!("{}{index:?}", port.name()),
        };
        self.parameters.iter().flat_map(|port| (0..port.shape().size()).map(move |it| label(port, it))).collect()
    }

    /// Where each parameter is in the solver's vector.
    fn ranges(&self) -> impl Iterator<Item = (&Port, std::ops::Range<usize>)> {
        self.parameters.iter().scan(0, |end, port| {
            let start = std::mem::replace(end, *end + port.shape().size());
            Some((port, start..*end))
        })
    }

    fn position(&self, parameter: &Port) -> usize {
        self.function.inputs().iter().position(|port| port == parameter).expect("a parameter is an input")
    }
}

/// The values of `--to`: the column of that name, or else a formula.
fn measurements(to: &str, given: &[Given]) -> Result<Array> {
    let data = || given.iter().filter(|given| !given.is_start());
    let alike: Vec<_> = data().filter(|given| given.is_heading() && folded(&given.name) == folded(to)).collect();
    let column = data().find(|given| given.name == to).or(alike.first().copied().filter(|_| alike.len() == 1));
    if let Some(column) = column {
        let lost = |cause| Failure::Failed(format!("{}: {cause}", column.description()));
        return column.value.clone()?.into_array(DType::F64).map_err(lost);
    }
    let (source, words) = (Source::default(), Words::new(to.as_bytes()));
    let named: Vec<_> = data().filter(|given| words.may_name(&given.name)).cloned().collect();
    if named.is_empty() {
        return Err(Failure::Failed(match data().map(|given| &given.name).collect::<Vec<_>>() {
            names if names.is_empty() => format!("--to names `{to}`, but there are no data; give them with --at FILE"),
            names => format!("--to names `{to}`, but the data has {}", listed(&names)),
        }));
    }
    let loaded = source.bind(&Content::Text(to.to_owned()), Some("--to"), &words, named)?;
    Ok(commands::evaluate(&source, &loaded, &loaded.function)?.1.remove(0).cast(DType::F64))
}

fn parameter(function: &Function, name: &str) -> Result<Port> {
    let inputs = function.inputs();
    match inputs.iter().find(|port| port.name() == name) {
        Some(port) if port.dtype() == DType::F64 => Ok(port.clone()),
        Some(port) => Err(Failure::Failed(format!("a parameter must be of f64, but the model has `{port}`"))),
        None => {
            let names: Vec<_> = inputs.iter().map(Port::name).collect();
            let known =
                if names.is_empty() { "it has none".to_owned() } else { format!("those are {}", listed(&names)) };
            Err(Failure::WrongCall(format!("--start gives `{name}`, which is not an input of the model; {known}")))
        }
    }
}

/// Broadcasting a column against a row would fit every prediction to every measurement, so the shapes must be the same.
fn check_prediction(function: &Function, measured: &Array, to: &str) -> Result<()> {
    let cause = match &function.outputs()[..] {
        [result] if result.dtype() != DType::F64 => format!("the model must give f64, not `{result}`"),
        [result] if result.shape() == measured.shape() || result.shape().rank() == 0 => return Ok(()),
        [result] => format!("the model gives the shape {}, but `{to}` has {}", result.shape(), measured.shape()),
        results => {
            let names: Vec<_> = results.iter().map(Port::name).collect();
            format!("the model has the results {}; choose one with --fetch", listed(&names))
        }
    };
    Err(Failure::Failed(cause))
}
