from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0010_promoting_votes"),
    ]

    operations = [
        migrations.RenameField(model_name="release", old_name="back", new_name="rolling_back"),
    ]
