//! Register blocking: N row inputs at once against one vector of column inputs.
//!
//! ```text
//! stack[r][lane] = the entry for the pair (row input r, column input lane)
//! ```
//!
//! The column inputs' tables are the bulk of what an entry reads, and a stack reads them once for all its rows. Its
//! independent chains of arithmetic also hide the square root's latency.

use std::ops::{Add, Div, Mul, Sub};

use super::lanes::{Broadcast, Lanes, Vector};

/// One vector of pairs for each of `N` row inputs.
#[derive(Clone, Copy)]
pub(crate) struct Stack<V, const N: usize>(pub [V; N]);

/// One number for each row input of a stack.
#[derive(Clone, Copy)]
pub(crate) struct Rows<E, const N: usize>(pub [E; N]);

impl<E: Copy, const N: usize> Rows<E, N> {
    /// The `N` lanes from `first_lane` on.
    pub fn of<V: Vector<Element = E>>(vector: &V, first_lane: usize) -> Self {
        Self(std::array::from_fn(|row| vector.lanes()[first_lane + row]))
    }
}

/// A row input's number is the same in every lane.
impl<V: Vector, const N: usize> Broadcast<Stack<V, N>> for Rows<V::Element, N> {
    #[inline(always)]
    fn broadcast(self, mut like: Stack<V, N>) -> Stack<V, N> {
        for row in 0..N {
            like.0[row] = like.0[row].splat(self.0[row]);
        }
        like
    }
}

/// A column input's number is the same in every row.
impl<V: Vector, const N: usize> Broadcast<Stack<V, N>> for V {
    #[inline(always)]
    fn broadcast(self, _like: Stack<V, N>) -> Stack<V, N> {
        Stack([self; N])
    }
}

/// Defines methods that act on each vector of the stack.
macro_rules! for_each_row {
    ($($method:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(mut self $(, $argument: Self)*) -> Self {
            for row in 0..N {
                self.0[row] = self.0[row].$method($($argument.0[row]),*);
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

    for_each_row!(mul_add(b, c), neg_mul_add(b, c), sqrt(), abs(), negated(), min(other), max(other));
    for_each_row!(if_below(limit, below, otherwise), low_bits_as_exponent());

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self([self.0[0].constant(value); N])
    }

    #[inline(always)]
    fn all_below(self, limit: f64) -> bool {
        let mut all = true;
        for row in 0..N {
            all &= self.0[row].all_below(limit);
        }
        all
    }

    #[inline(always)]
    fn vectorise<R>(self, work: impl FnOnce() -> R) -> R {
        self.0[0].vectorise(work)
    }
}
