from natimg._models.denoising_prior import DenoisingPrior as DenoisingPrior
