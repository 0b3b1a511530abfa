demodir = $(pkgdatadir)/demo
dist_demo_DATA = demo/fashion.tflite demo/labels.txt
picturesdir = $(demodir)/pictures
dist_pictures_DATA = demo/pictures/LICENSE demo/pictures/ankle-boot.png demo/pictures/bag.png \
	demo/pictures/pullover.png demo/pictures/sneaker.png demo/pictures/trouser.png
drawingdir = $(docdir)
dist_drawing_DATA = doc/boxes.jpg

EXTRA_DIST += bootstrap demo/README.md demo/train.py
