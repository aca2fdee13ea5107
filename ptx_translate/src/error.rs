//! Why a module or a kernel was refused.

use ptx_parse::{Diagnostic, Span};
use serde::{Deserialize, Serialize};

use crate::Source;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The rendered diagnostic: kernel, construct and source line.
    pub message: String,
    /// For [`ErrorKind::Unsupported`], a short name by which refusals can be grouped, such as `wgmma`.
    pub construct: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The text is not valid PTX.
    Malformed,
    /// Valid PTX that is not translated.
    Unsupported,
    /// A symbol is undefined, or defined twice.
    Link,
    /// A fault of the translator.
    Internal,
}

impl Error {
    pub(crate) fn plain(kind: ErrorKind, message: String) -> Self {
        Self { kind, message: format!("error: {message}"), construct: None }
    }
}

/// An error that is not rendered yet: its kernel and its source are known only further up.
#[derive(Clone, Debug)]
pub(crate) struct Fault(Box<FaultData>);

#[derive(Clone, Debug)]
struct FaultData {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    construct: Option<String>,
    /// The source that the span is in.
    unit: Option<usize>,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Box::new(FaultData { kind: ErrorKind::Malformed, diagnostic, construct: None, unit: None }))
    }
}

impl Fault {
    pub fn new(kind: ErrorKind, message: impl Into<String>, span: Span) -> Self {
        let mut fault = Self::from(Diagnostic::new(message, span));
        fault.0.kind = kind;
        fault
    }

    pub fn malformed(message: impl Into<String>, span: Span) -> Self {
        Self::new(ErrorKind::Malformed, message, span)
    }

    pub fn unsupported(construct: &str, reason: &str, span: Span) -> Self {
        let mut fault = Self::new(ErrorKind::Unsupported, format!("unsupported `{construct}`"), span).with_help(reason);
        fault.0.construct = Some(construct.into());
        fault
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.diagnostic.help = Some(help.into());
        self
    }

    /// Says which source the span is in, unless that is known.
    pub fn in_unit(mut self, unit: usize) -> Self {
        self.0.unit.get_or_insert(unit);
        self
    }

    pub fn render(self, sources: &[Source], kernel: Option<&str>) -> Error {
        let FaultData { kind, mut diagnostic, construct, unit } = *self.0;
        let message = &diagnostic.message;
        diagnostic.message = match (kernel, &kind) {
            (Some(kernel), ErrorKind::Unsupported) => format!("kernel `{kernel}` uses {message}"),
            (Some(kernel), _) => format!("in kernel `{kernel}`: {message}"),
            (None, ErrorKind::Unsupported) => format!("the module uses {message}"),
            (None, _) => message.clone(),
        };
        let source = sources[unit.unwrap_or(0)];
        Error { kind, message: diagnostic.render(source.name, source.text), construct }
    }
}
