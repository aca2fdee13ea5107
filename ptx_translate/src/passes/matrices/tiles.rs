//! Loads and stores tiles, in NVIDIA's layout or in another.

use crate::ir::*;

/// The four registers of a line.
pub const LINE: Type = I32.vector(4);

/// The rows of a tile, or of two between which each lane chooses.
struct Source<'b, 'f> {
    b: &'b Builder<'f>,
    tiles: [Tile; 2],
    operands: [Operands; 2],
    is_second: Value,
}

fn tile_of(function: &Function, load: Value) -> Option<Tile> {
    if let Op::LoadTile(tile) = function.nodes[load].op { Some(tile) } else { None }
}

/// The `origins` pass gives each access its own copy of a pointer.
fn have_same_operands(function: &Function, a: Value, b: Value) -> bool {
    let is_same = |(&a, &b): (&Value, &Value)| {
        let (x, y) = (&function.nodes[a], &function.nodes[b]);
        a == b
            || matches!(x.op, Op::Offset | Op::Cast(_))
                && (x.op, x.ty) == (y.op, y.ty)
                && have_same_operands(function, a, b)
    };
    function.nodes[a].operands.iter().zip(&function.nodes[b].operands).all(is_same)
}

/// Whether both are loads that [`load_line`] can replace.
pub fn are_alike(function: &Function, loads: [Value; 2]) -> bool {
    let [Some(first), Some(second)] = loads.map(|load| tile_of(function, load)) else { return false };
    let are_neighbours = have_same_operands(function, loads[0], loads[1]);
    first.rows == second.rows && first.transposed == second.transposed && (first.rows == Rows::Listed || are_neighbours)
}

pub fn load_register(b: &Builder, load: Value) -> Value {
    let ((g, t), ty) = (b.place_in_tile(), b.ty(load));
    let Some(source) = Source::new(b, [load; 2], b.boolean(false)) else { return load };
    source.load(g, t, ty)
}

/// A line of the first tile, or in the lanes where `is_second` holds, of the second.
pub fn load_line(b: &Builder, loads: [Value; 2], is_second: Value, line: Value) -> Option<Value> {
    Some(Source::new(b, loads, is_second)?.load(line, b.word(0), LINE))
}

/// Carries out [`Op::StoreSums`] for these registers. `own` is the row and column of this lane's first one, and `place`
/// says how far from that each is.
pub fn store_sums(b: &Builder, operands: &[Value], registers: &[Value], own: [Value; 2], place: fn(u32) -> [u32; 2]) {
    let moved = |pointer, steps: [Value; 2]| {
        let [down, right] = [0, 1].map(|axis| b.mul(b.unsigned(steps[axis], I64), operands[1 + axis]));
        b.offset(pointer, b.add(down, right))
    };
    let first = moved(operands[0], own);
    for (index, &register) in (0..).zip(registers) {
        b.store(moved(first, place(index).map(|steps| b.word(steps))), register, AccessKind::Plain);
    }
}

pub fn store_registers(b: &Builder, operands: &[Value]) -> Value {
    let (g, t) = b.place_in_tile();
    store_sums(b, operands, &operands[3..], [g, b.shl(t, 1)], |index| {
        [index / 2 % 2 * TILE, index / 4 * TILE + index % 2]
    });
    b.undefined(VOID)
}

/// Parts a constant from an address, so that the loads near it share one shuffle.
fn without_constant(function: &Function, address: Value) -> (Value, u32) {
    let (mut value, mut found, mut total) = (address, (address, 0), 0u32);
    loop {
        let node = &function.nodes[value];
        match node.op {
            Op::Cast(Cast::IntToPointer | Cast::PointerToInt) => {}
            Op::Offset | Op::Binary(Binary::Add) if let Some(bytes) = function.constant(node.operands[1]) => {
                total = total.wrapping_add(bytes as u32);
            }
            _ => return found,
        }
        value = node.operands[0];
        if function.nodes[value].ty == I32 {
            found = (value, total);
        }
    }
}

impl<'b, 'f> Source<'b, 'f> {
    fn new(b: &'b Builder<'f>, loads: [Value; 2], is_second: Value) -> Option<Self> {
        let [first, second] = loads.map(|load| tile_of(&b.function(), load));
        Some(Self { b, tiles: [first?, second?], operands: loads.map(|load| b.node(load).operands), is_second })
    }

    /// The piece of type `ty` that has this number in `line`.
    fn load(&self, line: Value, piece: Value, ty: Type) -> Value {
        let b = self.b;
        let Some(bytes) = self.tiles[0].transposed.map(u32::from) else {
            let align = if let Rows::Strided { align } = self.tiles[0].rows { align.into() } else { LINE.bytes() };
            let access = Access { align: ty.bytes().min(align), kind: AccessKind::Plain };
            return b.emit(Op::Load(access), ty, &[self.pointer(line, 0, b.mul(piece, ty.bytes()))]);
        };
        let count = ty.bytes() / bytes;
        let (row, byte) = (b.mul(piece, count), b.mul(line, bytes));
        let element = |index| b.load(self.pointer(row, index, byte), Type::int(8 * bytes), AccessKind::Plain);
        b.bitcast(b.vector(&(0..count).map(element).collect::<Vec<_>>()), ty)
    }

    /// How much further on this lane's tile is than the first.
    fn beyond_first(&self, [first, second]: [u32; 2]) -> Value {
        self.b.select(self.is_second, self.b.word(second.wrapping_sub(first)), 0)
    }

    /// What all lanes add comes last, where it can become an instruction's offset.
    fn pointer(&self, row: Value, further_rows: u32, byte: Value) -> Value {
        let (b, first) = (self.b, self.tiles[0]);
        let row = b.add(row, self.beyond_first(self.tiles.map(|tile| tile.first_row.into())));
        let byte = b.add(byte, self.beyond_first(self.tiles.map(|tile| tile.offset.into())));
        let common_rows = further_rows + u32::from(first.first_row);
        let pointer = if let [pointer, stride] = self.operands[0][..] {
            let signed = |value| b.resize(value, I64, true);
            let own = b.offset(pointer, b.add(b.mul(signed(row), stride), signed(byte)));
            b.offset(own, b.mul(stride, common_rows))
        } else {
            let [(first, near), (second, far)] =
                [0, 1].map(|tile| without_constant(&b.function(), self.operands[tile][0]));
            let listed = |addresses| b.register_of(b.add(row, common_rows), addresses);
            let start =
                if first == second { listed(first) } else { b.select(self.is_second, listed(second), listed(first)) };
            b.offset(b.pointer(b.add(start, b.add(byte, self.beyond_first([near, far]))), Space::Shared), near)
        };
        b.offset(pointer, u32::from(first.offset))
    }
}
