"""The example in the docstring of each job's function. The tests run them."""

RECONSTRUCT = """
>>> counts = numpy.asarray(photonloom.open_file("cell.h5"))[0, 0]  # (element, y, x)
>>> optics = {"excitation_nm": 640, "emission_nm": 660, "na": 1.4, "pixel_nm": 40}
>>> photonloom.reconstruct(counts, axes="CYX", iterations=5, **optics).axes
'YX'
"""
EXPORT = """
>>> photonloom.export("stack.ome.tif", "corner.ome.zarr", crop="0:20,0:30").image.shape
(6, 20, 30)
"""
LIFETIME = """
>>> decays = photonloom.open_file("flim.h5").decays()  # (y, x, bin, element)
>>> scatterer = photonloom.open_file("gold.h5").decays()
>>> result = photonloom.lifetime(decays, axes="YXHC", irf=scatterer, laser_mhz=40, method="sum")
>>> result.datasets["lifetime_ns"].ndim
2
"""
RESPONSE = """
>>> len(photonloom.response("gold.h5", "response.json")["histograms"])
25
"""
ALIGN = """
>>> found = photonloom.align("beads.ome.tif", "alignment.json")
>>> depths_um = [plane["z_um"] for plane in found["planes"]]
"""
BEADS = """
>>> found = photonloom.beads("beads.ome.tif", "widths.csv")
>>> z_um, y_um, x_um = found["planes"][0]["fwhm_um"]
"""
DENSIFY = """
>>> stack = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
>>> stack.shape, photonloom.densify(stack, axes="ZYX", factor=2).image.shape
((6, 48, 64), (11, 48, 64))
"""
TRAIN = """
>>> found = photonloom.train(["stack.ome.tif"], "model.safetensors", factor=2, steps=2)
"""
TRACES = """
>>> movie = numpy.asarray(photonloom.open_file("movie.ome.tif"))[:, 0, 0]
>>> result = photonloom.traces(movie, axes="TYX", rate_hz=10)
>>> result.datasets["dff"].shape == (result["neurons"], len(movie))
True
"""
NEURONS = """
>>> photonloom.neurons("traces.h5", "spikes.csv", content="spikes")["neurons"]
5
"""
DENOISED = """
>>> photonloom.denoised("traces.h5", times="0:50").image.shape
(50, 2, 20, 30)
"""
DESTRIPE = """
>>> stack = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
>>> photonloom.destripe(stack, axes="ZYX", light_from="left").image.shape
(6, 48, 64)
"""
FUSE = """
>>> left = numpy.asarray(photonloom.open_file("stack.ome.tif"))[0, :, 0]
>>> right = numpy.asarray(photonloom.open_file("other_side.ome.tif"))[0, :, 0]
>>> photonloom.fuse([left, right], axes="ZYX").image.shape
(6, 48, 64)
"""
STITCH = """
>>> mosaic = photonloom.stitch("tiles.ome.tif")
>>> mosaic["tiles"], mosaic["placed_from_stage"], mosaic.image.shape
(6, 0, (112, 200))
"""
FIGURE = """
>>> photonloom.figure("stack.ome.tif", "stack.png", project="max", zoom=10)["size_px"]
[480, 640]
"""
