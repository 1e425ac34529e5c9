from natimg._models.pixel_density import PixelDensity as PixelDensity
