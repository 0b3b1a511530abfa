EXTRA_DIST += bootstrap demo/README.md demo/train.py demo/fashion.tflite demo/labels.txt demo/pictures/LICENSE \
	demo/pictures/ankle-boot.png demo/pictures/bag.png demo/pictures/pullover.png demo/pictures/sneaker.png \
	demo/pictures/trouser.png
