//! The functions that an indirect call can reach.

use std::collections::BTreeSet;

use ptx_parse::ast::{self, Initializer, Operand, OperandKind, Statement};

use super::{Entity, Linked};

impl Linked<'_> {
    /// Another kernel may have stored the pointer, so this parses every body, once, at the first indirect call.
    pub fn address_taken(&self) -> &[usize] {
        self.address_taken.get_or_init(|| {
            let mut taken = BTreeSet::new();
            for data in &self.data {
                taken.extend(self.functions_in(data.unit, &data.variable));
            }
            for (unit, function) in (0..self.functions.len()).map(|index| self.function(index)) {
                let body = function.body.map(|body| self.units[unit].module.parse_body(body)).unwrap_or_default();
                for statement in &body.statements {
                    let Statement::Instruction(instruction) = statement else { continue };
                    // A call's own operands name what is called; only those in its lists are values.
                    let is_value = |operand: &&Operand| {
                        instruction.opcode.text != "call" || matches!(operand.kind, OperandKind::List(_))
                    };
                    let mut operands: Vec<&Operand> = instruction.operands.iter().filter(is_value).collect();
                    while let Some(operand) = operands.pop() {
                        match &operand.kind {
                            OperandKind::Symbol { name, .. } | OperandKind::Offset { name, .. } => {
                                taken.extend(self.function_named(unit, name))
                            }
                            OperandKind::List(items) | OperandKind::Vector(items) => operands.extend(items),
                            _ => {}
                        }
                    }
                }
            }
            taken.into_iter().collect()
        })
    }

    fn function_named(&self, unit: usize, name: &str) -> Option<usize> {
        match self.definition(unit, name)? {
            Entity::Function(index) if !self.function(index).1.is_kernel => Some(index),
            _ => None,
        }
    }

    /// The functions that a variable's initialiser points at.
    pub fn functions_in(&self, unit: usize, variable: &ast::Variable) -> Vec<usize> {
        let mut functions = Vec::new();
        let mut initializers: Vec<_> = variable.initializer.iter().collect();
        while let Some(initializer) = initializers.pop() {
            match initializer {
                Initializer::List(items) => initializers.extend(items),
                Initializer::Address(address) => functions.extend(self.function_named(unit, address.symbol.text)),
                Initializer::Constant(_) | Initializer::Fields(_) => {}
            }
        }
        functions
    }
}
