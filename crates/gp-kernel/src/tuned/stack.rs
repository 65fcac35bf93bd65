//! Several row inputs at once against one vector of column inputs.
//!
//! The column inputs' tables are the bulk of what an entry reads, and a stack reads them once for all its rows. Its
//! independent chains of arithmetic also hide the square root's latency.

use std::ops::{Add, Div, Mul, Sub};

use super::flow::Prepared;
use super::sites::{Side, Table};
use super::vector::{Lanes, Vector};

/// One vector of pairs for each of `N` row inputs.
#[derive(Clone, Copy)]
pub(super) struct Stack<V, const N: usize>(pub [V; N]);

/// One number of each row input of a stack.
#[derive(Clone, Copy)]
pub(super) struct Rows<E, const N: usize>(pub [E; N]);

impl<V: Vector, const N: usize> Side<Stack<V, N>> for Rows<V::Element, N> {
    #[inline(always)]
    fn load(self, mut like: Stack<V, N>) -> Stack<V, N> {
        for k in 0..N {
            like.0[k] = like.0[k].splat(self.0[k]);
        }
        like
    }
}

impl<V: Vector, const N: usize> Side<Stack<V, N>> for V {
    #[inline(always)]
    fn load(self, _like: Stack<V, N>) -> Stack<V, N> {
        Stack([self; N])
    }
}

impl<V: Vector> Table<V> {
    /// The inputs of `N` lanes from `first` on, packed tightly to be the left side of many pairs.
    pub fn stacked<const N: usize>(&self, first: usize) -> Table<Rows<V::Element, N>> {
        let rows = |vector: &V| Rows(std::array::from_fn(|row| vector.lanes()[first + row]));
        Table { values: self.values.iter().map(rows).collect(), starts: self.starts.clone() }
    }
}

impl<V: Vector> Prepared<V> {
    pub fn stacked<const N: usize>(&self, first: usize) -> Prepared<Rows<V::Element, N>> {
        let tables = self.tables.iter().map(|table| table.stacked(first)).collect();
        Prepared { inputs: self.inputs.stacked(first), tables }
    }
}

/// Defines methods that act on each vector of the stack.
macro_rules! for_each_row {
    ($($method:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(mut self $(, $argument: Self)*) -> Self {
            for k in 0..N {
                self.0[k] = self.0[k].$method($($argument.0[k]),*);
            }
            self
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<V: Vector, const N: usize> $operator for Stack<V, N> {
            type Output = Self;
            for_each_row!($method(other));
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Vector, const N: usize> Lanes for Stack<V, N> {
    const IS_SINGLE: bool = V::IS_SINGLE;
    const IS_STACK: bool = true;

    for_each_row!(mul_add(b, c), neg_mul_add(b, c), sqrt(), abs(), negated(), min(other), max(other));
    for_each_row!(if_below(limit, below, otherwise), low_bits_as_exponent());

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self([self.0[0].constant(value); N])
    }

    #[inline(always)]
    fn all_below(self, limit: f64) -> bool {
        let mut all = true;
        for k in 0..N {
            all &= self.0[k].all_below(limit);
        }
        all
    }

    #[inline(always)]
    fn vectorise<R>(self, work: impl FnOnce() -> R) -> R {
        self.0[0].vectorise(work)
    }
}
