//! Gives the audit a code object's effects as tuples. `forebay._audit.expressions` has their forms.

use forebay_bytecode::{
    Action, Collection, Effect, Expr, ExprId, Layout, Names, Opcode, Opcodes, Roles, Sieve,
    Summary, read,
};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCode, PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use rustc_hash::FxHashMap;

/// What lies deeper in an expression is unknown, so that Python can walk it by recursion.
const MOST_DEPTH: usize = 40;

#[pyclass(module = "forebay._native")]
pub(crate) struct BytecodeReader {
    opcodes: Opcodes,
    common_constants: Py<PyTuple>,
    stack_effect: Py<PyAny>,
    known_effects: FxHashMap<(u8, usize, bool), isize>,
}

#[pymethods]
impl BytecodeReader {
    #[new]
    fn new(
        py: Python<'_>,
        opcodes: Vec<(String, bool, bool)>,
        common_constants: Py<PyTuple>,
        stack_effect: Py<PyAny>,
    ) -> Self {
        let opcodes = opcodes.into_iter().map(|(name, is_relative_jump, is_absolute_jump)| {
            Opcode { name, is_relative_jump, is_absolute_jump }
        });
        let opcodes = Opcodes::new(py.version_info().minor, opcodes);
        Self { opcodes, common_constants, stack_effect, known_effects: FxHashMap::default() }
    }

    fn read<'py>(
        &mut self,
        code: &Bound<'py, PyAny>,
        sieve: Option<(Bound<'py, PyDict>, Bound<'py, PyTuple>)>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let code = Code::new(code)?;
        let summary = self.summarise(&code)?;
        let mut effects = summary.effects.clone();
        if let Some((roles, lasting)) = sieve {
            let names = code.names(&roles, &lasting, true)?;
            let sieve = Sieve::new(&summary, &names);
            effects.retain(|effect| sieve.keeps(*effect));
        }
        let common = self.common_constants.bind(code.object.py());
        let mut writer =
            Writer { summary: &summary, code: &code, common, written: FxHashMap::default() };
        effects.into_iter().map(|effect| writer.effect(effect)).collect()
    }

    /// Whether the sieve keeps any effect of the code, or of code that is defined in it.
    #[pyo3(signature = (code, roles, lasting, has_lasting_cells = true))]
    fn reaches_out(
        &mut self,
        code: &Bound<'_, PyAny>,
        roles: &Bound<'_, PyDict>,
        lasting: &Bound<'_, PyTuple>,
        has_lasting_cells: bool,
    ) -> PyResult<bool> {
        let code = Code::new(code)?;
        let (summary, names) =
            (self.summarise(&code)?, code.names(roles, lasting, has_lasting_cells)?);
        let sieve = Sieve::new(&summary, &names);
        if summary.effects.iter().any(|effect| sieve.keeps(*effect)) {
            return Ok(true);
        }
        for nested in code.constants.iter().filter(|it| it.is_exact_instance_of::<PyCode>()) {
            let shares = names.lasting.contains(&true)
                || summary.effects.iter().any(|it| sieve.shares_data(*it));
            if self.reaches_out(&nested, roles, &PyTuple::empty(roles.py()), shares)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl BytecodeReader {
    fn summarise(&mut self, code: &Code<'_>) -> PyResult<Summary> {
        let py = code.object.py();
        let bytes = code.object.getattr(intern!(py, "co_code"))?.cast_into::<PyBytes>()?;
        Ok(read(bytes.as_bytes(), code.layout, &self.opcodes, |opcode, argument, jumps| {
            let key = (opcode, argument, jumps);
            *self.known_effects.entry(key).or_insert_with(|| {
                self.stack_effect.call1(py, key).and_then(|it| it.extract(py)).unwrap_or(0)
            })
        }))
    }
}

struct Code<'py> {
    object: Bound<'py, PyAny>,
    names: Bound<'py, PyTuple>,
    constants: Bound<'py, PyTuple>,
    variables: Vec<Bound<'py, PyAny>>,
    layout: Layout,
}

impl<'py> Code<'py> {
    fn new(code: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = code.py();
        let table = |name| PyResult::Ok(code.getattr(name)?.cast_into::<PyTuple>()?);
        let mut variables: Vec<_> = table(intern!(py, "co_varnames"))?.iter().collect();
        let locals = variables.len();
        for cell in table(intern!(py, "co_cellvars"))? {
            // From 3.11 on, a parameter that is also a cell has one number.
            let is_numbered = py.version_info() >= (3, 11)
                && variables.iter().take(locals).any(|local| local.eq(&cell).unwrap_or(false));
            variables.extend((!is_numbered).then_some(cell));
        }
        let layout = Layout { locals, first_free: variables.len() };
        variables.extend(table(intern!(py, "co_freevars"))?);
        let (names, constants) =
            (table(intern!(py, "co_names"))?, table(intern!(py, "co_consts"))?);
        Ok(Self { object: code.clone(), names, constants, variables, layout })
    }

    fn names<'a>(
        &'a self,
        roles: &'a Bound<'py, PyDict>,
        lasting: &Bound<'py, PyTuple>,
        has_lasting_cells: bool,
    ) -> PyResult<CodeNames<'a, 'py>> {
        let lasting = self.variables.iter().enumerate().map(|(index, name)| {
            if index < self.layout.first_free {
                lasting.contains(name)
            } else {
                Ok(has_lasting_cells)
            }
        });
        Ok(CodeNames {
            roles,
            constants: &self.constants,
            of_names: self.names.iter().map(|name| look_up(roles, &name)).collect(),
            lasting: lasting.collect::<PyResult<_>>()?,
        })
    }
}

struct CodeNames<'a, 'py> {
    roles: &'a Bound<'py, PyDict>,
    constants: &'a Bound<'py, PyTuple>,
    of_names: Vec<Roles>,
    lasting: Vec<bool>,
}

impl Names for CodeNames<'_, '_> {
    fn of_name(&self, name: usize) -> Roles {
        self.of_names.get(name).copied().unwrap_or_default()
    }

    fn of_constant(&self, constant: usize) -> Roles {
        match self.constants.get_item(constant) {
            Ok(text) if text.is_exact_instance_of::<PyString>() => look_up(self.roles, &text),
            Ok(code) if code.is_exact_instance_of::<PyCode>() => Roles(Roles::OWN),
            _ => Roles::default(),
        }
    }

    fn is_lasting(&self, variable: usize) -> bool {
        self.lasting.get(variable) == Some(&true)
    }
}

fn look_up(roles: &Bound<'_, PyDict>, name: &Bound<'_, PyAny>) -> Roles {
    Roles(roles.get_item(name).ok().flatten().and_then(|bits| bits.extract().ok()).unwrap_or(0))
}

/// The objects in lists, by the address of their class.
#[pyfunction]
pub(crate) fn group_by_class<'py>(
    objects: &Bound<'py, PyList>,
) -> FxHashMap<usize, Vec<Bound<'py, PyAny>>> {
    let mut groups = FxHashMap::<usize, Vec<_>>::default();
    for object in objects {
        groups.entry(object.get_type_ptr().addr()).or_default().push(object);
    }
    groups
}

struct Writer<'a, 'py> {
    summary: &'a Summary,
    code: &'a Code<'py>,
    common: &'a Bound<'py, PyTuple>,
    /// Each with its height.
    written: FxHashMap<usize, (Bound<'py, PyAny>, usize)>,
}

impl<'py> Writer<'_, 'py> {
    fn effect(&mut self, Effect { offset, action }: Effect) -> PyResult<Bound<'py, PyAny>> {
        let py = self.code.object.py();
        let mut write = |id| self.expr(id, 0).map(|(tuple, _)| tuple);
        match action {
            Action::Set { place, value } => {
                (intern!(py, "set"), offset, write(place)?, value.map(&mut write).transpose()?)
                    .into_bound_py_any(py)
            }
            Action::Evaluate(id) => {
                (intern!(py, "evaluate"), offset, write(id)?, ()).into_bound_py_any(py)
            }
            Action::Test { condition, end } => {
                (intern!(py, "test"), offset, write(condition)?, end).into_bound_py_any(py)
            }
            Action::Return(id) => {
                (intern!(py, "return"), offset, write(id)?, ()).into_bound_py_any(py)
            }
        }
    }

    fn expr(&mut self, id: ExprId, depth: usize) -> PyResult<(Bound<'py, PyAny>, usize)> {
        let py = self.code.object.py();
        let unknown = || (intern!(py, "mixed"), ()).into_bound_py_any(py);
        match self.written.get(&id.0) {
            Some((tuple, height)) if depth + height <= MOST_DEPTH => {
                return Ok((tuple.clone(), *height));
            }
            None if depth < MOST_DEPTH => {}
            _ => return Ok((unknown()?, 0)),
        }
        let (summary, names, mut height) = (self.summary, &self.code.names, 0);
        let expr = summary.expr(id);
        let leaf = match expr {
            Expr::Const(index) => self.code.constants.get_item(*index).ok(),
            Expr::Common(index) => self.common.get_item(*index).ok(),
            Expr::Variable(index) => self.code.variables.get(*index).cloned(),
            _ => None,
        };
        let mut part = |id: &ExprId| {
            let (tuple, below) = self.expr(*id, depth + 1)?;
            height = height.max(below + 1);
            PyResult::Ok(tuple)
        };
        let mut parts = |ids: &[ExprId]| {
            PyTuple::new(py, ids.iter().map(&mut part).collect::<PyResult<Vec<_>>>()?)
        };
        let tuple = match expr {
            Expr::Unknown => unknown(),
            Expr::Const(_) | Expr::Common(_) => (intern!(py, "const"), leaf).into_bound_py_any(py),
            Expr::Int(value) => (intern!(py, "const"), value).into_bound_py_any(py),
            Expr::Global(name) => {
                (intern!(py, "global"), names.get_item(*name)?).into_bound_py_any(py)
            }
            Expr::Variable(_) => (intern!(py, "variable"), leaf).into_bound_py_any(py),
            Expr::Attr(holder, name) => {
                (intern!(py, "attr"), part(holder)?, names.get_item(*name)?).into_bound_py_any(py)
            }
            Expr::Item(holder, key) => {
                (intern!(py, "item"), part(holder)?, part(key)?).into_bound_py_any(py)
            }
            Expr::Call { callee, arguments, keywords } => {
                let (arguments, keywords) = (parts(arguments)?, keywords.as_ref().map(&mut part));
                (intern!(py, "call"), part(callee)?, arguments, keywords.transpose()?)
                    .into_bound_py_any(py)
            }
            Expr::Import { name, level, names: imported } => {
                (intern!(py, "import"), names.get_item(*name)?, part(level)?, part(imported)?)
                    .into_bound_py_any(py)
            }
            Expr::Either(one, other) => {
                (intern!(py, "either"), parts(&[*one, *other])?).into_bound_py_any(py)
            }
            Expr::Built(collection, ids) => {
                (tag(py, *collection), parts(ids)?).into_bound_py_any(py)
            }
            Expr::Mixed(ids) => (intern!(py, "mixed"), parts(ids)?).into_bound_py_any(py),
        }?;
        self.written.insert(id.0, (tuple.clone(), height));
        Ok((tuple, height))
    }
}

fn tag(py: Python<'_>, collection: Collection) -> &Bound<'_, PyString> {
    match collection {
        Collection::List => intern!(py, "list"),
        Collection::Tuple => intern!(py, "tuple"),
        Collection::Dict => intern!(py, "dict"),
        Collection::Slice => intern!(py, "slice"),
    }
}
