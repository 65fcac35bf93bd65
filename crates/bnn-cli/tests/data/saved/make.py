"""Saves the same twelve examples with NumPy, safetensors, pandas and Pillow. Run it in this folder."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.numpy import save_file

x = np.random.default_rng(0).integers(0, 256, (12, 3, 4, 5), dtype=np.uint8)
y = np.repeat([0, 1], 6)
words = np.array(["cat", "Émeu"])[y]

np.save("x.npy", x)
np.save("words.npy", words.astype(">U5"))
np.save("last.npy", np.asfortranarray(x.transpose(0, 2, 3, 1)))
np.save("complex.npy", x.astype(">c8"))
np.save("x87.npy", x.astype(np.longdouble))  # run on x86-64
np.savez("plain.npz", x=x, y=y)
np.savez_compressed("packed.npz", x=x, y=words)
save_file({"x": x, "y": y}, "tensors.safetensors")

table = pd.DataFrame(x.reshape(12, -1)).add_prefix("p").assign(animal=words)
table.to_csv("pandas.csv")
table.to_csv("excel.csv.gz", sep=";", encoding="cp1252", index=False, compression={"method": "gzip", "mtime": 0})
table.to_csv("unicode.tsv", sep="\t", encoding="utf-16", index=False)
np.savetxt("savetxt.txt", x.reshape(12, -1), fmt="%.1f", header="twelve pictures")

for index, (picture, word) in enumerate(zip(x, ["cat"] * 6 + ["emu"] * 6)):
    Path("colour", word).mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture.transpose(1, 2, 0)).save(f"colour/{word}/{index % 6}.png")

# One grey ramp, in each kind of picture.
ramp = np.add.outer(16 * np.arange(8), 8 * np.arange(16)).astype(np.uint8)
Path("kinds").mkdir(exist_ok=True)
grey = Image.fromarray(ramp)
grey.save("kinds/grey.png")
grey.convert("P").save("kinds/palette.png")
grey.convert("RGBA").save("kinds/opaque.png")
Image.fromarray(257 * ramp.astype(np.uint16)).save("kinds/sixteen.png")
Image.fromarray(np.dstack([0 * ramp, 255 - ramp])).save("kinds/see-through.png")
grey.save("kinds/baseline.jpg", quality=100)
grey.convert("RGB").save("kinds/progressive.jpg", quality=100, progressive=True)

Image.new("L", (16392, 8), 128).save("wide.jpg", optimize=True)
