"""Reading images, with their noise, masks, PSFs and calibration."""
