//! Which input sites each output site of a convolution or a pooling reads.

use std::sync::Arc;

/// The most (site, tap) pairs in one layer.
const MOST_READS: usize = 1 << 27;
const MOST_TAPS: usize = 1 << 24;
const PADDED: u32 = u32::MAX;

/// Cuts a feature map into patches. Sites are numbered in row-major order.
pub trait PatchExtractor: std::fmt::Debug + Send + Sync {
    /// The patches of a map of this spatial shape.
    ///
    /// # Errors
    /// A sentence that says why the shape does not fit, and what to change.
    fn patches(&self, shape: &[usize]) -> Result<Patches, String>;

    /// The window of the file format that this is, if any.
    fn window(&self) -> Option<&Window> {
        None
    }
}

/// What a window reads beyond the edge of the map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// Zeros. The output has `ceil(n / stride)` sites.
    Same,
    /// The other side of the map. The output has `ceil(n / stride)` sites.
    Circular,
    /// Nothing: the window stays inside the map, or inside the zeros of [`Window::with_zero_padding`].
    Valid,
}

/// A mask that slides over a regular grid. Every list has one number per axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub(crate) mask: Mask,
    pub(crate) stride: Vec<usize>,
    pub(crate) padding: Padding,
    /// The zeros on both sides of each axis. All 0 unless the padding is `Valid`.
    pub(crate) zeros: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mask {
    Box { size: Vec<usize>, dilation: Vec<usize> },
    Offsets(Vec<Vec<i64>>),
}

impl Window {
    /// A full box of this size, with stride 1.
    pub fn new(size: &[usize], padding: Padding) -> Self {
        let ones = vec![1; size.len()];
        let mask = Mask::Box { size: size.to_vec(), dilation: ones.clone() };
        Self { mask, stride: ones, padding, zeros: vec![0; size.len()] }
    }

    /// The same window, moved this far between output sites.
    #[must_use]
    pub fn with_stride(self, stride: &[usize]) -> Self {
        Self { stride: stride.to_vec(), ..self }
    }

    /// The same window with this many zeros on both sides of each axis, as in PyTorch, in place of its [`Padding`].
    /// An axis of n cells then gives ⌊(n + 2·zeros − extent) / stride⌋ + 1 sites.
    #[must_use]
    pub fn with_zero_padding(self, zeros: &[usize]) -> Self {
        Self { padding: Padding::Valid, zeros: zeros.to_vec(), ..self }
    }

    /// Whether [`Padding::Same`] or [`Padding::Circular`] pads a map of this shape unevenly, or by less than half of
    /// the window. PyTorch's `padding = kernel // 2` then reads other cells.
    pub fn is_off_centre(&self, shape: &[usize]) -> bool {
        let (Mask::Box { .. }, Ok(grid)) = (&self.mask, self.grid(shape)) else { return false };
        let is_off_centre = |(axis, offsets): (&Axis, &Vec<i64>)| {
            let before = -offsets[0];
            let last = offsets[offsets.len() - 1];
            let after = ((axis.output - 1) * axis.stride) as i64 + last - (axis.input as i64 - 1);
            after > before || before < (before + last) / 2
        };
        self.padding != Padding::Valid && grid.axes.iter().zip(&grid.boxes[0]).any(is_off_centre)
    }

    /// Whether the window has any of the zeros of [`Self::with_zero_padding`].
    pub(crate) fn has_zeros(&self) -> bool {
        self.zeros.iter().any(|&count| count > 0)
    }

    /// The patches of a pooling, each of which must hold a cell of the map.
    pub(crate) fn pooling_patches(&self, shape: &[usize]) -> Result<Patches, String> {
        let patches = self.patches(shape)?;
        if (0..patches.output_sites()).any(|site| patches.sources(site).next().is_none()) {
            let zeros = &self.zeros;
            return Err(format!("with `padding` {zeros:?} a window holds only padding; pad by less than the window"));
        }
        Ok(patches)
    }

    fn check(&self, axes: usize) -> Result<(), String> {
        let mut lists = vec![("stride", &self.stride)];
        match &self.mask {
            Mask::Box { size, .. } if saturating_product(size.iter().copied()) > MOST_TAPS => {
                return Err(format!("a window of {size:?} has more than {MOST_TAPS} cells; shrink it"));
            }
            Mask::Box { size, dilation } => lists.extend([("size", size), ("dilation", dilation)]),
            Mask::Offsets(_) if self.padding == Padding::Valid => {
                return Err(
                    "`offsets` takes neither padding \"valid\" nor a number; use \"same\" or \"circular\"".into()
                );
            }
            Mask::Offsets(offsets) => {
                if let Some(offset) = offsets.iter().find(|offset| offset.len() != axes) {
                    return Err(format!("the offset {offset:?} needs one number for each of the {axes} spatial axes"));
                }
            }
        }
        match lists.iter().find(|(_, list)| list.len() != axes || list.iter().any(|&n| n == 0 || n > MOST_READS)) {
            Some((name, list)) => {
                Err(format!("the {name} {list:?} needs a number from 1 to {MOST_READS} for each of the {axes} axes"))
            }
            None if self.zeros.len() != axes || self.zeros.iter().any(|&count| count > MOST_READS) => Err(format!(
                "the padding {:?} needs a number from 0 to {MOST_READS} for each of the {axes} axes",
                self.zeros
            )),
            None => Ok(()),
        }
    }

    fn grid(&self, shape: &[usize]) -> Result<Grid, String> {
        self.check(shape.len())?;
        let circular = self.padding == Padding::Circular;
        let axis =
            |(&input, &stride): (&usize, &usize)| Axis { input, output: input.div_ceil(stride), stride, circular };
        let mut axes: Vec<Axis> = shape.iter().zip(&self.stride).map(axis).collect();
        let boxes = match &self.mask {
            Mask::Offsets(offsets) => offsets.iter().map(|tap| tap.iter().map(|&step| vec![step]).collect()).collect(),
            Mask::Box { size, dilation } => {
                let mut offsets = Vec::new();
                for (index, axis) in axes.iter_mut().enumerate() {
                    let extent = (size[index] - 1) * dilation[index] + 1;
                    let before = match self.padding {
                        Padding::Same | Padding::Circular => {
                            ((axis.output - 1) * axis.stride + extent).saturating_sub(axis.input) / 2
                        }
                        Padding::Valid => {
                            let padded = axis.input + 2 * self.zeros[index];
                            if extent > padded {
                                return Err(format!(
                                    "the window spans {extent} cells on axis {index}, but the map has shape {shape:?}, \
                                     so {padded} with its padding; shrink the window or use padding = \"same\""
                                ));
                            }
                            axis.output = (padded - extent) / axis.stride + 1;
                            self.zeros[index]
                        }
                    };
                    offsets.push((0..size[index]).map(|tap| (tap * dilation[index]) as i64 - before as i64).collect());
                }
                vec![offsets]
            }
        };
        Ok(Grid { axes, boxes })
    }
}

impl PatchExtractor for Window {
    fn patches(&self, shape: &[usize]) -> Result<Patches, String> {
        let grid = self.grid(shape)?;
        let output: Vec<usize> = grid.axes.iter().map(|axis| axis.output).collect();
        let per_box = grid.boxes.first().map_or(0, |first| saturating_product(first.iter().map(Vec::len)));
        let source = |mut site: usize, tap: usize| {
            let (offsets, mut tap) = (&grid.boxes[tap / per_box], tap % per_box);
            let (mut source, mut step) = (0, 1);
            for (axis, offsets) in grid.axes.iter().zip(offsets).rev() {
                source += step * axis.source(site % axis.output, offsets[tap % offsets.len()])?;
                (site, tap, step) = (site / axis.output, tap / offsets.len(), step * axis.input);
            }
            Some(source)
        };
        let patches = Patches::from_fn(shape, &output, per_box.saturating_mul(grid.boxes.len()), source)?;
        Ok(Patches { grid: Some(grid), ..patches })
    }

    fn window(&self) -> Option<&Window> {
        Some(self)
    }
}

pub(crate) fn saturating_product(factors: impl IntoIterator<Item = usize>) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Axis {
    /// Cells before the window is applied.
    pub input: usize,
    /// Cells after.
    pub output: usize,
    /// The step between output cells, in input cells.
    pub stride: usize,
    /// Whether reads wrap around.
    pub circular: bool,
}

impl Axis {
    /// The input cell that output `cell` reads at `offset`, or `None` for padding.
    pub fn source(&self, cell: usize, offset: i64) -> Option<usize> {
        let position = (cell * self.stride) as i64 + offset;
        let position = if self.circular { position.rem_euclid(self.input as i64) } else { position };
        usize::try_from(position).ok().filter(|&position| position < self.input)
    }
}

/// A [`Window`] laid on a map, axis by axis, for code that exploits its regularity.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// The movement along each axis.
    pub axes: Vec<Axis>,
    /// The mask as a union of boxes. A box lists offsets for each axis, and holds every combination of them.
    pub boxes: Vec<Vec<Vec<i64>>>,
}

/// A table of the input site that each output site reads at each tap.
#[derive(Clone, Debug)]
pub struct Patches {
    input_sites: usize,
    output_shape: Vec<usize>,
    output_sites: usize,
    taps: usize,
    sources: Arc<[u32]>,
    grid: Option<Grid>,
}

impl Patches {
    /// Tabulates `source(output_site, tap)`, which gives an input site or `None` for a padded cell.
    ///
    /// # Errors
    /// If the table is empty or has over 2²⁷ entries, or a source lies outside the input.
    pub fn from_fn(
        input_shape: &[usize],
        output_shape: &[usize],
        taps: usize,
        source: impl Fn(usize, usize) -> Option<usize>,
    ) -> Result<Self, String> {
        let input_sites = saturating_product(input_shape.iter().copied());
        let output_sites = saturating_product(output_shape.iter().copied());
        if !(1..=MOST_READS).contains(&output_sites.saturating_mul(taps)) || input_sites > MOST_READS {
            return Err(format!(
                "{output_sites} sites with {taps} taps each: their product must be from 1 to {MOST_READS}; \
                 change the mask or the map"
            ));
        }
        let entry = |index: usize| match source(index / taps, index % taps) {
            None => Ok(PADDED),
            Some(site) if site < input_sites => Ok(site as u32),
            Some(site) => Err(format!("a patch reads site {site} of a map with {input_sites} sites")),
        };
        let sources = (0..output_sites * taps).map(entry).collect::<Result<_, _>>()?;
        Ok(Self { input_sites, output_shape: output_shape.to_vec(), output_sites, taps, sources, grid: None })
    }

    /// One patch that covers the whole map, leaving no spatial axes.
    pub(crate) fn whole(shape: &[usize]) -> Result<Self, String> {
        Ok(Self { output_shape: Vec::new(), ..Window::new(shape, Padding::Valid).patches(shape)? })
    }

    /// The number of sites read from.
    pub fn input_sites(&self) -> usize {
        self.input_sites
    }

    /// The spatial shape of the output.
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// The number of patches.
    pub fn output_sites(&self) -> usize {
        self.output_sites
    }

    /// M, the cells in a patch, padded ones included.
    pub fn taps(&self) -> usize {
        self.taps
    }

    /// The input site that `site` reads at `tap`, or `None` for a padded cell.
    #[inline]
    pub fn source(&self, site: usize, tap: usize) -> Option<usize> {
        Some(self.sources[site * self.taps + tap]).filter(|&source| source != PADDED).map(|source| source as usize)
    }

    /// The input sites that `site` reads, without the padded cells.
    #[inline]
    pub fn sources(&self, site: usize) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.taps).filter_map(move |tap| self.source(site, tap))
    }

    /// The regular structure, if these patches came from a [`Window`].
    pub fn grid(&self) -> Option<&Grid> {
        self.grid.as_ref()
    }
}
